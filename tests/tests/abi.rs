//! The libraries' symbols, the headers and the install tree.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use ferrite_tests::{Job, Layout, compile, compile_with, prefix, repository, tool};
use shmem_generator::Interface;
use tempfile::TempDir;

/// The functions of OpenSHMEM 1.6, and those that Open MPI and Sandia OpenSHMEM declare beside them.
const ROUTINES: usize = 1982;
/// Those that Open MPI and Sandia OpenSHMEM have between them.
const FORTRAN_ROUTINES: usize = 186;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The kind and the address of each symbol that a library offers.
fn symbols(flag: &str, library: &str) -> BTreeMap<String, (String, String)> {
    let listing = output(Command::new("nm").args([flag, "--defined-only"]).arg(prefix().join("lib").join(library)));
    let symbols = listing.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [address, kind, name] => Some((name.to_owned(), (kind.to_owned(), address.to_owned()))),
        _ => None,
    });
    symbols.collect()
}

/// The functions that a header declares.
fn declared(header: &str) -> Vec<String> {
    let text = fs::read_to_string(prefix().join("include").join(header)).unwrap();
    let prototypes =
        text.lines().filter(|line| line.starts_with("FERRITE_API") || line.starts_with("FERRITE_NORETURN"));
    prototypes.map(|line| line.split('(').next().unwrap().rsplit([' ', '*']).next().unwrap().to_owned()).collect()
}

#[test]
fn libraries_export_what_the_headers_declare_and_nothing_else() {
    assert_eq!(declared("shmem.h").len(), ROUTINES);
    let mut expected = ["shmem.h", "shmemx.h", "pshmem.h", "pshmemx.h"].map(declared).concat();
    expected.sort();
    for (flag, library) in [("--dynamic", "libshmem.so"), ("--extern-only", "libshmem.a")] {
        let mut symbols = symbols(flag, library);
        // For fully static links.
        assert_eq!(symbols.remove("__wrap__Fork").is_some(), library == "libshmem.a");
        for name in ["my_pe", "num_pes", "this_shmem_h_needs_ferrite_libshmem"] {
            assert!(symbols.remove(name).is_some(), "{library} lacks {name}");
        }
        let fortran: Vec<_> = symbols.extract_if(.., |name, _| name.ends_with('_')).collect();
        assert_eq!(fortran.iter().filter(|(_, (kind, _))| kind == "W").count(), FORTRAN_ROUTINES, "{library}");
        assert_eq!(fortran.len(), 2 * FORTRAN_ROUTINES, "{library}: each has a profiling name");
        // What libarmci jumps to.
        symbols.retain(|name, _| !name.to_lowercase().starts_with("ferrite_armci"));
        // What oshcaf's entries lead to.
        symbols.retain(|name, _| !name.starts_with("ferrite_caf_"));
        let surplus: Vec<_> = symbols.keys().filter(|name| expected.binary_search(name).is_err()).collect();
        let missing: Vec<_> = expected.iter().filter(|&name| !symbols.contains_key(name)).collect();
        assert!(surplus.is_empty() && missing.is_empty(), "{library}: surplus {surplus:?}, missing {missing:?}");

        for name in ["shmem.h", "shmemx.h"].map(declared).concat() {
            let ((kind, address), (twin_kind, twin_address)) = (&symbols[&name], &symbols[&format!("p{name}")]);
            assert_eq!([kind, twin_kind], ["W", "T"], "{library}: {name} must be weak, and its twin strong");
            assert_eq!(address, twin_address, "{library}: {name} must be an alias of its twin");
        }
    }
}

#[test]
fn the_shared_library_is_versioned_stays_loaded_and_needs_only_the_system() {
    let dynamic = output(Command::new("readelf").arg("--dynamic").arg(prefix().join("lib/libshmem.so")));
    assert!(dynamic.contains("[libshmem.so.0]") && dynamic.contains("NODELETE"), "{dynamic}");
    let system = ["[libc.", "[libm.", "[libdl.", "[libpthread.", "[libgcc_s.", "[ld-linux"];
    for needed in dynamic.lines().filter(|line| line.contains("(NEEDED)")) {
        assert!(system.iter().any(|library| needed.contains(library)), "{needed}");
    }
}

#[test]
fn checked_in_headers_are_current() {
    for (name, text) in Interface::read(&repository().join("shmem-sys/src")).headers() {
        let current = fs::read_to_string(repository().join("include").join(&name)).is_ok_and(|file| file == text);
        assert!(current, "include/{name} is out of date: run `make headers`");
    }
}

#[test]
fn headers_are_clean_in_each_language() {
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("program");
    let dialects =
        [("oshcc", "c", "c99"), ("oshcc", "c", "c11"), ("oshc++", "c++", "c++11"), ("oshCC", "c++", "c++20")];
    for (compiler, language, standard) in dialects {
        output(
            Command::new(tool(compiler))
                .args(["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wundef", "-Wredundant-decls", "-Werror"])
                .args([&format!("-std={standard}"), "-x", language])
                .arg(repository().join("tests/c/abi_headers.c"))
                .args(["-x", "none", "-o"])
                .arg(&program),
        );
        Job::new(&program, Layout::OneHost(2)).run().succeeds();
    }
}

#[test]
fn other_libraries_habits_work_in_c_and_cxx() {
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("program");
    for (compiler, flags) in [("oshc++", "-x c++ -std=c++11"), ("oshcc", "-std=c99 -static-libshmem"), ("oshcc", "-O2")]
    {
        let mut command = Command::new(tool(compiler));
        command.args("-Wall -Wextra -pedantic -Werror".split(' ').chain(flags.split(' ')));
        output(command.arg(repository().join("tests/c/abi_customary.c")).arg("-o").arg(&program));
        Job::new(&program, Layout::OneHost(3)).run().succeeds();
    }
    for (call, complaint) in [
        ("align", "alignment 24 is not a power of two"),
        ("ptr", "PE 3 is out of range"),
        ("free", "64 bytes into the block"),
    ] {
        let job = || Job::new(&program, Layout::OneHost(3)).arg(call);
        job().run().succeeds();
        job().env("SHMEM_CHECK", "1").run().fails().complains(&[complaint, "shmem_"]);
    }
}

#[test]
fn our_header_links_against_our_library_under_any_name_and_against_no_other() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("main.c"), "#include <shmem.h>\nint main(void) { shmem_init(); }\n").unwrap();
    fs::write(folder.path().join("other.c"), "void shmem_init(void) {}\n").unwrap();
    let link = |library: &str| {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-fdata-sections", "-Wl,--gc-sections", "main.c", library]).current_dir(&folder);
        cc.arg("-I").arg(prefix().join("include")).arg("-L").arg(prefix().join("lib"));
        Job::command(cc).run()
    };
    link("other.c").fails().complains(&["this_shmem_h_needs_ferrite_libshmem"]);
    for library in ["-lsma", "-loshmem"] {
        link(library).succeeds();
        assert!(
            output(Command::new("readelf").arg("--dynamic").arg(folder.path().join("a.out")))
                .contains("[libshmem.so.0]")
        );
    }
}

#[test]
fn every_routine_has_a_manual_page_with_the_headers_text() {
    let pages = prefix().join("share/man");
    for name in ["shmem.h", "shmemx.h"].map(declared).concat() {
        let page = fs::read_to_string(pages.join(format!("man3/{name}.3"))).expect(&name);
        assert!(page.strip_prefix(".so ").is_none_or(|target| pages.join(target.trim()).exists()), "{name}");
    }
    let page = output(Command::new("man").env("MANWIDTH", "200").arg("-M").arg(pages).arg("shmem_ctx_long_g"));
    let text = "Returns the value at a symmetric address on";
    assert!(page.contains(text) && page.contains("TYPE shmem_TYPENAME_g(const TYPE *source, int pe);"), "{page}");
    assert!(fs::read_to_string(prefix().join("include/shmem.h")).unwrap().contains(text));
}

#[test]
fn only_python_modules_see_the_macros_that_shmem4py_asks_for() {
    let count = |flags: &[&str]| {
        let header = prefix().join("include/shmem.h");
        output(Command::new(tool("oshcc")).args(["-E", "-dM"]).args(flags).arg(header)).matches("PySHMEM_HAVE_").count()
    };
    assert_eq!([count(&[]), count(&["-DPy_PYTHON_H"])], [0, 20]);
}

#[test]
fn a_profiler_replaces_some_routines_in_shared_and_static_links() {
    for flags in [&[][..], &["-static-libshmem"]] {
        let outcome = Job::new(compile_with("abi_profiler", flags), Layout::OneHost(2)).run();
        outcome.succeeds().prints("puts 1 gets 1 barriers 1 signals 1 level 7");
    }
}

#[test]
fn callbacks_start_a_job() {
    let outcome = Job::new(compile("abi_callbacks"), Layout::Alone).run();
    for rank in 0..3 {
        outcome.succeeds().prints(&format!("rank {rank} is PE {rank} of 3, sum 3"));
    }
}

#[test]
fn a_failing_callback_ends_the_job() {
    let outcome = Job::new(compile("abi_callbacks"), Layout::Alone).arg("fail").run();
    outcome.exits_with(1).complains(&["shmemx_init_callbacks", "returned 42"]);
}

#[test]
fn a_moved_tree_serves_oshcc_and_pkg_config() {
    let folder = TempDir::new().unwrap();
    let (tree, program) = (folder.path().join("moved"), folder.path().join("histogram"));
    output(Command::new("cp").arg("-a").args([&prefix(), &tree]));

    let check = |compiler: &Path, flags: &str, shared: bool| {
        let source = repository().join("examples/histogram.c");
        output(Command::new(compiler).arg(source).arg("-o").arg(&program).args(flags.split_whitespace()));
        let loaded = output(Command::new("ldd").arg(&program).env_remove("LD_LIBRARY_PATH"));
        assert_eq!(loaded.contains("libshmem"), shared, "{loaded}");
        assert_eq!(loaded.contains(tree.to_str().unwrap()), shared, "{loaded}");
        let mut oshrun = Command::new(tree.join("bin/oshrun"));
        oshrun.env_clear().args(["-n", "4"]).arg(&program);
        Job::command(oshrun).run().succeeds().prints("4 PEs counted 400000 of 400000 rolls");
    };
    let pkg_config = |options: &[&str]| {
        output(Command::new("pkg-config").env("PKG_CONFIG_PATH", tree.join("lib/pkgconfig")).args(options).arg("shmem"))
    };
    check(&tree.join("bin/oshcc"), "", true);
    check("cc".as_ref(), &pkg_config(&["--cflags", "--libs"]), true);
    check("cc".as_ref(), &pkg_config(&["--cflags", "--libs", "--static"]).replace("-lshmem", "-l:libshmem.a"), false);
}
