//! Hostfiles and command lines: what people write is read, and anything else is refused without a panic.

use oshrun::hosts::{Host, MAX_HOSTFILE_BYTES, parse_hostfile, parse_list};
use oshrun::options::Options;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn read(text: &str) -> Result<String, String> {
    let hosts = parse_hostfile(text.as_bytes()).map_err(|error| format!("{error:#}"))?;
    Ok(hosts.iter().map(|host| format!("{}*{}", host.name, host.slots)).collect::<Vec<_>>().join(" "))
}

#[test]
fn the_less_common_forms_are_read() {
    for (text, expected) in [
        ("a max_slots=4", "a*4"),
        ("a: 2\nb : 3\nc 4", "a*2 b*3 c*4"),
        ("a:2 user=me binding=user:0,1", "me@a*2"),
        ("Node\nnode", "Node*2"),
        ("fe80::1\n[2001:db8::2]:3", "fe80::1*1 2001:db8::2*3"),
    ] {
        assert_eq!(read(text).as_deref(), Ok(expected));
    }
    let utf16: Vec<u8> = "\u{feff}a:2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(parse_hostfile(&utf16).unwrap(), [Host { name: "a".into(), slots: 2 }]);
}

#[test]
fn an_unreadable_line_is_named_by_number() {
    let long = "a".repeat(2000);
    for line in ["a:0", "a:", "a:-1", "a:2:3", "a b", "a:2 slots=3", "a slot=2", "a,b", "-a", "a;b", "$(a)", &long] {
        let problem = read(&format!("# hosts\r\n\r\ngood\r\n{line}\r\n")).expect_err(line);
        assert!(problem.starts_with("line 4: "), "{problem}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused() {
    assert!(parse_hostfile(&vec![b'\n'; MAX_HOSTFILE_BYTES + 1]).unwrap_err().to_string().contains("32 MiB"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_form_gives_the_same_hosts(
        entries in prop::collection::vec(("[a-z][a-z0-9.-]{0,12}", 1..9usize, 0..4usize, "[ \t]{0,2}( ?#[ -~]{0,9})?"), 1..9),
        newline in "\n|\r\n|\r|\n\n",
    ) {
        let mut text = String::new();
        let mut hosts = Vec::new();
        for (index, (stem, slots, form, tail)) in entries.into_iter().enumerate() {
            let name = format!("{stem}{index}");
            text += &match form {
                0 => format!("{name}:{slots}{tail}{newline}"),
                1 => format!("  {name}\tslots={slots}{tail}{newline}"),
                2 => format!("{name} slots = {slots} max-slots=99{tail}{newline}"),
                _ => format!("{name}{tail}{newline}").repeat(slots),
            };
            hosts.push(Host { name, slots });
        }
        prop_assert_eq!(parse_hostfile(text.as_bytes()).unwrap(), hosts);
    }

    #[test]
    fn whatever_is_accepted_is_safe_to_hand_to_a_shell(text in "(a|b|1|0|:|=| |\n|#|@|-|,|;|\\[|\\]|é|slots|user|.){0,8}") {
        for host in [parse_hostfile(text.as_bytes()), parse_list(&text)].into_iter().flatten().flatten() {
            prop_assert!(host.slots > 0 && !host.name.is_empty() && !host.name.starts_with('-'));
            prop_assert!(host.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:".contains(c)));
        }
    }

    #[test]
    fn the_programs_arguments_are_never_ours(
        ours in prop::collection::vec(prop::sample::select(&["-np 2", "-n=2", "-genv A -b", "-genv A=b", "-l", "-x A=-n"]), 0..4),
        theirs in prop::collection::vec("-n|-np|--|-genv|--help|=|.{0,4}", 0..5),
    ) {
        let command: Vec<&str> = ["program"].into_iter().chain(theirs.iter().map(String::as_str)).collect();
        let words = ours.iter().flat_map(|option| option.split(' ')).chain(command.iter().copied());
        prop_assert_eq!(Options::from_arguments(words.map(Into::into).collect()).unwrap().command, command);
    }
}
