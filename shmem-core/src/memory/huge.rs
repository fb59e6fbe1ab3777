//! The ways in which this host gives huge pages to shared memory.
//!
//! From Linux 6.1 a process can have small pages *collapsed* into a huge one, unless `shmem_enabled` is `deny`. Before
//! that, a huge page comes only at a first touch, if `shmem_enabled` allows it, or from the pool of hugetlbfs.

use std::fmt::Write;
use std::sync::OnceLock;

use super::limits::Size;
use super::{HUGE_PAGE, mapping};
use crate::settings::{Environment, HugePages};

const TRANSPARENT: &str = "/sys/kernel/mm/transparent_hugepage";
const POOL: &str = "/sys/kernel/mm/hugepages/hugepages-2048kB";

/// When the first touch of shared memory brings a huge page.
#[derive(Clone, Copy, PartialEq)]
pub enum AtTouch {
    Never,
    /// Where the process has asked for it.
    Advised,
    Always,
}

pub struct Support {
    pub at_touch: AtTouch,
    pub can_collapse: bool,
    /// Whether private memory gets huge pages unasked, as a program's variables would without us.
    pub has_private: bool,
}

impl Support {
    pub fn get() -> &'static Self {
        static SUPPORT: OnceLock<Support> = OnceLock::new();
        SUPPORT.get_or_init(|| {
            // With small pages of 64 KiB a huge one has 512 MiB, which is too coarse for a heap.
            let has_our_size = read(TRANSPARENT, "hpage_pmd_size").parse() == Ok(HUGE_PAGE);
            let mode = if has_our_size { chosen("shmem_enabled") } else { "deny".into() };
            let at_touch = match &*mode {
                "always" | "within_size" | "force" => AtTouch::Always,
                "advise" => AtTouch::Advised,
                _ => AtTouch::Never,
            };
            let can_collapse = mode != "deny" && may_collapse();
            Self { at_touch, can_collapse, has_private: chosen("enabled") == "always" }
        })
    }

    /// Whether a range that is first touched without advice stays small. On a new kernel this reads no file.
    pub fn depends_on_advice() -> bool {
        !may_collapse() && Self::get().at_touch == AtTouch::Advised
    }

    pub fn has_any(&self) -> bool {
        self.can_collapse || self.at_touch != AtTouch::Never
    }
}

fn may_collapse() -> bool {
    setting() != Some(HugePages::Advise) && mapping::knows_collapse()
}

/// The variables move before the settings are read, and the first init refuses a bad value.
fn setting() -> Option<HugePages> {
    Environment::default().huge_pages().ok()?
}

fn read(folder: &str, file: &str) -> String {
    std::fs::read_to_string(format!("{folder}/{file}")).unwrap_or_default().trim().to_owned()
}

/// The word in brackets, among the choices that the file lists.
fn chosen(file: &str) -> String {
    read(TRANSPARENT, file).split(['[', ']']).nth(1).unwrap_or_default().to_owned()
}

/// The bytes in the pool of hugetlbfs, and those that are free.
pub fn pool() -> (Size, Size) {
    let bytes = |file| Size(read(POOL, file).parse().unwrap_or(0) * HUGE_PAGE);
    (bytes("nr_hugepages"), bytes("free_hugepages"))
}

/// Lines that say which huge pages a PE gets on this host, and how to get more.
pub fn describe_huge_pages() -> String {
    let (support, (pool, free)) = (Support::get(), pool());
    let transparent = match support {
        Support { can_collapse: true, .. } => "yes, by MADV_COLLAPSE",
        Support { at_touch: AtTouch::Never, .. } => "none",
        _ => "yes, at their first touch",
    };
    let uses_pool = setting() == Some(HugePages::Hugetlbfs);
    let mut page = String::new();
    let mut line = |name: &str, text: &str| _ = writeln!(page, "{}", format!("{name:<27} {text}").trim_end());
    line("large blocks of the heap", if uses_pool { "yes, from hugetlbfs" } else { transparent });
    let lacks_advice = !support.can_collapse && support.at_touch == AtTouch::Advised && !support.has_private;
    line("large global variables", if lacks_advice { "none, as in any other program here" } else { transparent });
    if !support.has_any() {
        line("  warning: scattered accesses are slower without them, and page tables larger", "");
        if read(TRANSPARENT, "hpage_pmd_size").parse() == Ok(HUGE_PAGE) {
            line(&format!("  root can allow them: echo advise > {TRANSPARENT}/shmem_enabled"), "");
        }
        if support.has_private {
            line("  SHMEM_SHARE_GLOBALS=0 gives variables theirs back, but neighbours then reach them slowly", "");
        }
    }
    line("pool of hugetlbfs", &format!("{free} free of {pool}"));
    if free.0 == 0 && (uses_pool || !support.has_any()) {
        line(&format!("  root can fill it: echo PAGES > {POOL}/nr_hugepages"), "");
    }
    if !uses_pool && (free.0 > 0 || !support.has_any()) {
        line("  SHMEM_HUGE_PAGES=hugetlbfs takes the heap from it", "");
    }
    page
}
