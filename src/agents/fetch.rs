//! The text of a page. Each connection, after DNS and at each redirect, goes only to an address that is allowed.

use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ureq::Agent;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::TlsConfig;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};

const MAX_PAGE_BYTES: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(60);
/// Wide enough that few lines are wrapped.
const COLUMNS: usize = 2000;

type Allows = fn(IpAddr) -> bool;

#[derive(Debug)]
struct Guard(Allows);

impl Resolver for Guard {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout)?;
        match addresses.iter().find(|address| !self.0(address.ip())) {
            Some(address) => Err(io::Error::other(not_public(address.ip())).into()),
            None => Ok(addresses),
        }
    }
}

fn not_public(address: IpAddr) -> String {
    format!("{address} is no public address")
}

/// Refuses what can be known without the network.
pub fn parse(url: &str, allows: Allows) -> Result<Uri> {
    let uri: Uri = url.trim().parse().context("it is no URL")?;
    let authority = uri.authority().filter(|_| matches!(uri.scheme_str(), Some("http" | "https")));
    let authority = authority.context("it is no http or https URL")?;
    ensure!(!authority.as_str().contains('@'), "it holds a user's name or password");
    match authority.host().trim_matches(['[', ']']).parse() {
        Ok(address) if !allows(address) => bail!(not_public(address)),
        _ => Ok(uri),
    }
}

#[expect(deprecated, reason = "the other provider would double what TLS adds to the package")]
pub fn page(url: &str, allows: Allows) -> Result<String> {
    let tls =
        TlsConfig::builder().unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    // A proxy would resolve names past the guard.
    let config = Config::builder().proxy(None).timeout_global(Some(PATIENCE)).tls_config(tls.build());
    let agent = Agent::with_parts(config.user_agent("bg-handoff").build(), DefaultConnector::new(), Guard(allows));
    let mut body = agent.get(parse(url, allows)?).call()?.into_body();
    let kind = body.mime_type().unwrap_or("text/plain").to_lowercase();
    ensure!(kind.starts_with("text/") || kind.ends_with("json") || kind.ends_with("xml"), "it is {kind}, not text");
    let mut bytes = Vec::new();
    body.as_reader().take(MAX_PAGE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_PAGE_BYTES, "it is larger than 4 MB");
    let text = match kind.contains("html") {
        true => {
            html2text::config::plain().raw_mode(true).allow_width_overflow().string_from_read(&bytes[..], COLUMNS)?
        }
        false => String::from_utf8_lossy(&bytes).into_owned(),
    };
    ensure!(!text.trim().is_empty(), "it has no text");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{Ipv4Addr, TcpListener};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Answers one request on loopback, and returns its URL.
    fn serve(head: &str, body: &[u8]) -> String {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}/", server.local_addr().unwrap());
        let head = format!("HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        let reply = [head.as_bytes(), body].concat();
        std::thread::spawn(move || {
            let mut client = server.accept().unwrap().0;
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            let _ = client.write_all(&reply);
        });
        url
    }

    fn fetched(head: &str, body: &[u8]) -> String {
        page(&serve(head, body), |address| address.is_loopback()).unwrap_or_else(|error| format!("{error:#}"))
    }

    #[test]
    fn a_page_gives_its_text_or_the_reason_why_not() {
        let html = b"<script>steal()</script><h1>Caf\xe9</h1><p>a &amp; b";
        assert_eq!(fetched("200 OK\r\nContent-Type: text/html; charset=iso-8859-1", html), "# Café\n\na & b\n");
        let moved = format!("302 Found\r\nLocation: {}", serve("200 OK", b"there"));
        assert_eq!(fetched(&moved, b""), "there");
        assert!(fetched("404 Not Found", b"gone").contains("404"));
        assert_eq!(fetched("200 OK\r\nContent-Type: image/png", b"x"), "it is image/png, not text");
        assert_eq!(fetched("200 OK", &vec![b'x'; MAX_PAGE_BYTES as usize + 1]), "it is larger than 4 MB");
    }

    #[test]
    fn the_guard_holds_after_dns_and_at_a_redirect() {
        let by_name = serve("200 OK", b"secret").replace("127.0.0.1", "localhost");
        assert!(page(&by_name, |_| false).unwrap_err().to_string().contains("no public address"));

        // The first URL is asked about twice: as it is written, and as it resolves.
        static ASKED: AtomicUsize = AtomicUsize::new(0);
        let moved = serve(&format!("302 Found\r\nLocation: {}", serve("200 OK", b"secret")), b"");
        let error = page(&moved, |_| ASKED.fetch_add(1, Ordering::Relaxed) < 2).unwrap_err();
        assert!(error.to_string().contains("no public address") && ASKED.load(Ordering::Relaxed) == 3, "{error}");
    }

    #[test]
    fn only_a_plain_web_address_is_taken() {
        for url in
            ["file:///etc/passwd", "ftp://example.org/", "example.org", "https://a:b@example.org/", "http://[::1]/", ""]
        {
            assert!(parse(url, |_| false).is_err(), "{url}");
        }
        assert!(parse("https://example.org/a?b#c", |_| false).is_ok());
    }
}
