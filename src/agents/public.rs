//! Which addresses a page may come from.

use std::net::{IpAddr, Ipv4Addr};

use ip_network::{Ipv4Network, Ipv6Network};

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => Ipv4Network::from(address).is_global() && !address.is_multicast(),
        IpAddr::V6(address) => match address.segments() {
            // A network with no IPv4 reaches it through these.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
            // Tunnels, which may end anywhere, and examples.
            [0x2001, 0..0x200, ..] | [0x2002, ..] | [0x3fff, ..] => false,
            [0x2000..0x4000, ..] => Ipv6Network::from(address).is_global(),
            _ => false,
        },
    }
}

#[test]
fn no_form_of_a_private_or_special_address_is_public() {
    let public = "1.1.1.1 93.184.215.14 172.32.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101";
    let other = "0.0.0.0 0.1.2.3 10.0.0.1 100.100.100.200 127.9.9.9 169.254.169.254 172.16.0.1 192.0.0.192 192.0.2.1 \
                 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:127.0.0.1 fe80::1 fec0::1 \
                 fd00:ec2::254 ff0e::1 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1::";
    for (addresses, expected) in [(public, true), (other, false)] {
        addresses.split(' ').for_each(|address| assert_eq!(is_public(address.parse().unwrap()), expected, "{address}"));
    }
}
