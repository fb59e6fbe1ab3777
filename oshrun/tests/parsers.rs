//! Hostfiles and command lines: what people write is read, and anything else is refused without a panic.

use oshrun::hosts::{Entry, Kind, MAX_HOSTFILE_BYTES, Slots, parse_hostfile, parse_list, rank_file};
use oshrun::options::Options;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// "name*slots<limit@port" for each entry, without the parts that it lacks.
fn shown(entries: &[Entry]) -> String {
    let show = |entry: &Entry| {
        let name = match entry.kind {
            Kind::Named => entry.name.clone(),
            Kind::Excluded => format!("^{}", entry.name),
            kind => format!("{kind:?}"),
        };
        let slots = match entry.slots {
            Slots::Unstated => String::new(),
            Slots::All => "*all".into(),
            Slots::Count(slots) => format!("*{slots}"),
        };
        let limit = entry.limit.map(|limit| format!("<{limit}")).unwrap_or_default();
        name + &slots + &limit + &entry.port.map(|port| format!("@{port}")).unwrap_or_default()
    };
    entries.iter().map(show).collect::<Vec<_>>().join(" ")
}

fn read(text: &str) -> Result<String, String> {
    parse_hostfile(text.as_bytes()).map(|entries| shown(&entries)).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_less_common_forms_are_read() {
    for (text, expected) in [
        ("a max_slots=4\nb count=1 cpu-max=2 port=2222", "a*4<4 b*1<2@2222"),
        ("a: 2\nb : 3\nc 4\nd :5", "a*2 b*3 c*4 d*5"),
        ("a:2 user=me binding=user:0,1\nb user-name=you", "me@a*2 you@b"),
        ("a slots=0\nb:*\nc:auto\n^d", "a*0 b*all c*all ^d"),
        ("fe80::1\n[2001:db8::2]:3", "fe80::1 2001:db8::2*3"),
        ("a // one\n/* b\nc */ d /* e */ slots=2 # f /*", "a d*2"),
        ("a.x 4 all.q@a.x UNDEFINED\nb 2 long@b <NULL>\nc 2 q@c 0,0:0,1", "a.x*4 b*2 c*2"),
        ("n[08-10,3]-ib:2\nr[1-2]n[1-2]", "n08-ib*2 n09-ib*2 n10-ib*2 n3-ib*2 r1n1 r1n2 r2n1 r2n2"),
        ("+n1 slots=2\n+e:2\n+e", "Nth(1)*2 Unused(Some(2)) Unused(None)"),
        ("rank 0=a slot=0\nrank 1 = b slot=0:1\nrank slots=2", "a*1 b*1 rank*2"),
    ] {
        assert_eq!(read(text).as_deref(), Ok(expected));
    }
    let utf16: Vec<u8> = "\u{feff}a:2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(shown(&parse_hostfile(&utf16).unwrap()), "a*2");
    assert_eq!(shown(&parse_list("n[1,3]:2, b c:*,[::2]:2").unwrap()), "n1*2 n3*2 b c*all ::2*2");
    let scattered: Vec<String> = (0..5000).map(|number| format!("{:05}", 2 * number)).collect();
    let hosts = parse_list(&format!("n[{}]:2", scattered.join(","))).unwrap();
    assert_eq!((hosts.len(), shown(&hosts[4999..]).as_str()), (5000, "n09998*2"));
    assert_eq!(shown(&parse_list("!^a,b").unwrap()), "^a ^b");
}

#[test]
fn an_unreadable_line_is_named_by_number() {
    let long = "a".repeat(2000);
    let counts = ["a:", "a :", "a:-1", "a:2:3", "a b", "a 2 3", "a:2 slots=3", "a slot=2", "a slots=3 max_slots=2"];
    let names = ["a,b", "-a", "a;b", "$(a)", "^", "me@-a", "a user=-l", "a port=0", "a /* b", "+x", &long];
    let ranges = ["n[1-", "n[3-1]", "n[]", "n[a-c]", "n1]", "n[0-99999999]", "n[0-999][0-999]"];
    for line in [&counts[..], &names, &ranges].concat() {
        let problem = read(&format!("# hosts\r\n\r\ngood\r\n{line}\r\n")).expect_err(line);
        assert!(problem.starts_with("line 4: "), "{problem}");
    }
}

#[test]
fn a_rank_file_must_place_each_rank_once() {
    let places = rank_file::parse(b"rank 1 = a slot = 0:0, 1\r\n\r\n# first\r\nRank 0=+n1 slots=*").unwrap();
    assert_eq!(shown(&places.into_iter().map(|place| place.host).collect::<Vec<_>>()), "Nth(1) a");
    for (text, problem) in [
        ("", "rank 0 has no line"),
        ("rank 0=a slot=0\nrank 2=a slot=1", "rank 1 has no line"),
        ("rank 0=a slot=0\nrank 0=b slot=1", "line 2: rank 0 has a line already"),
        ("a slots=2", "line 1"),
        ("rank 0=a slot=", "line 1"),
        ("rank 0=a slot=0 1", "line 1"),
        ("rank 0=a slot=0 slot=1", "line 1"),
        ("rank 0=-a slot=0", "not a host name"),
    ] {
        let error = format!("{:#}", rank_file::parse(text.as_bytes()).expect_err(text));
        assert!(error.contains(problem), "{error}");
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
            hosts.extend(std::iter::repeat_n(name, slots));
        }
        let slots = |entry: Entry| vec![entry.name; if let Slots::Count(slots) = entry.slots { slots } else { 1 }];
        prop_assert_eq!(parse_hostfile(text.as_bytes()).unwrap().into_iter().flat_map(slots).collect::<Vec<_>>(), hosts);
    }

    #[test]
    fn whatever_is_accepted_is_safe_to_hand_to_a_shell(text in "(a|b|1|0|:|=| |\n|#|@|-|,|;|\\[|\\]|é|slots|user|.){0,8}") {
        for host in [parse_hostfile(text.as_bytes()), parse_list(&text)].into_iter().flatten().flatten() {
            prop_assert!((host.kind != Kind::Named || !host.name.is_empty()) && !host.name.starts_with('-'));
            prop_assert!(host.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._@:".contains(c)));
        }
    }

    #[test]
    fn the_programs_arguments_are_never_ours(
        ours in prop::collection::vec(prop::sample::select(&["-np 2", "-n=2", "-genv A -b", "-genv A=b", "-l", "-x A=-n"]), 0..4),
        theirs in prop::collection::vec("-n|-np|--|-genv|--help|=|[^:]{0,4}", 0..5),
    ) {
        let command: Vec<&str> = ["program"].into_iter().chain(theirs.iter().map(String::as_str)).collect();
        let words = ours.iter().flat_map(|option| option.split(' ')).chain(command.iter().copied());
        prop_assert_eq!(Options::from_arguments(words.map(Into::into).collect()).unwrap().first.command, command);
    }
}
