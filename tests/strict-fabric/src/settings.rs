//! The variables that shape the double. Each name starts with `STRICT_FABRIC_`.

use std::sync::LazyLock;
use std::time::Duration;

use crate::personality::{self, Personality};

pub struct Settings {
    /// `NAME`.
    pub personality: &'static Personality,
    /// `SEED` and the PE decide the random choices.
    pub seed: u64,
    /// `ADAPTERS`: how many the host has.
    pub adapters: usize,
    /// `DEAD`: the adapters, between commas, that open but reach nobody.
    pub dead: Vec<usize>,
    /// `SUBNETS`: each adapter is on a fabric of its own, and reaches only the adapters with its number.
    pub subnets: bool,
    /// `CONNECT_MS`: how long a connection or a handshake takes.
    pub connection_delay: Duration,
    /// `BROKEN`: a better provider is offered too, and cannot be opened.
    pub offers_broken: bool,
    /// `NO_PINS`: no memory can be registered for peers' access.
    pub no_pins: bool,
    /// `NO_IMPLICIT_PINS`: a post fails if the provider must register its buffer.
    pub no_implicit_pins: bool,
    /// `LOSE_READS`: no read ever completes. Each gives an error that names no operation.
    pub loses_reads: bool,
    /// `DAMAGE_READS`: a long read has a wrong last byte.
    pub damages_reads: bool,
    /// `COUNTS`: each process prints its counts when it exits.
    pub prints_counts: bool,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let text = |name: &str| std::env::var(format!("STRICT_FABRIC_{name}")).ok();
    let parse =
        |text: &str| text.parse::<usize>().unwrap_or_else(|_| crate::broken(format_args!("{text:?} is no number")));
    let number = |name, default| text(name).map_or(default, |text| parse(&text));
    let pe = std::env::var("PMI_RANK").map_or(0, |text| parse(&text));
    Settings {
        personality: personality::named(text("NAME").as_deref().unwrap_or("strict")),
        seed: (number("SEED", 0) as u64).rotate_left(32) ^ pe as u64,
        adapters: number("ADAPTERS", 1),
        dead: text("DEAD").map_or(Vec::new(), |list| list.split(',').map(parse).collect()),
        subnets: text("SUBNETS").is_some(),
        connection_delay: Duration::from_millis(number("CONNECT_MS", 0) as u64),
        offers_broken: text("BROKEN").is_some(),
        no_pins: text("NO_PINS").is_some(),
        no_implicit_pins: text("NO_IMPLICIT_PINS").is_some(),
        loses_reads: text("LOSE_READS").is_some(),
        damages_reads: text("DAMAGE_READS").is_some(),
        prints_counts: text("COUNTS").is_some(),
    }
});

pub fn personality() -> &'static Personality {
    SETTINGS.personality
}

impl Settings {
    /// Whether traffic passes between two hosts' adapters with these numbers.
    pub fn joins(&self, from: usize, to: usize) -> bool {
        !self.dead.contains(&from) && !self.dead.contains(&to) && (from == to || !self.subnets)
    }
}
