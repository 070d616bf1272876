//! A Procfile, as foreman and overmind read it.

use anyhow::{Context, Result};

use super::{Declaration, is_name};

pub const FIRST_PORT: u16 = 5000;
pub const PORT_STEP: usize = 100;

/// An error quotes no line, since the file may be a link to one that its reader may not see.
pub fn parse(text: &str) -> Result<Vec<Declaration>> {
    let declare = |(line, text): (usize, &str)| {
        let parts = text.split_once(':').map(|(name, command)| (name, command.trim()));
        let (name, command) = parts
            .filter(|(name, command)| is_name(name) && !command.is_empty() && !command.contains('\0'))
            .with_context(|| format!("line {line} is not of the form name: command"))?;
        Ok(Declaration { name: name.into(), command: command.into(), line, ..Declaration::default() })
    };
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(declare).collect()
}

/// Gives each service its own `PORT`. `given` is that of `.env`, which moves all ports, as that of the environment does.
/// One that is no number, such as Go's `:8080`, is left for the services as it is.
pub fn assign_ports(services: &mut [Declaration], given: Option<&String>) {
    let given = given.cloned().or_else(|| std::env::var("PORT").ok()).filter(|port| !port.trim().is_empty());
    let Ok(first) = given.map_or(Ok(FIRST_PORT), |port| port.trim().parse()) else { return };
    // Zero asks for any free port, and so serves them all.
    let step = if first == 0 { 0 } else { PORT_STEP };
    for (place, service) in services.iter_mut().enumerate() {
        let port = usize::from(first) + place * step;
        service.env = vec![("PORT".into(), port.to_string())];
    }
}
