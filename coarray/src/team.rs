//! Fortran's teams, which number the images, and what a program may ask about those.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use shmem_core::{CollectiveGuard, Routine, fail, job};

use crate::convert::write_integer;
use crate::descriptor::{self, Descriptor, INTEGER};
use crate::image::image;
use crate::status::{MISUSE, NO_MEMORY, NO_SUCH_TEAM, Result, STOPPED_IMAGE, Status, error, or_fail, stopped};

const INITIAL_NUMBER: i32 = -1;

/// The PEs of each team that one `form team` has made, by the team's number.
type Siblings = BTreeMap<i32, Box<[i32]>>;

/// What the teams of one split share, whichever variables and numbers they have. Unlike those, it is made on all images alike.
#[derive(Clone)]
struct Split {
    /// Never the core's world, in whose last barrier the stopped images wait.
    core: Arc<shmem_core::Team>,
    /// A PE that has stopped instead of coming to a barrier. The core's team is of no more use then.
    stopped: Arc<OnceLock<usize>>,
    /// The splits of `core`.
    further: Arc<Mutex<BTreeMap<Groups, Split>>>,
}

type Groups = BTreeSet<Box<[i32]>>;

impl Split {
    fn new(core: Arc<shmem_core::Team>) -> Self {
        Self { core, stopped: Arc::default(), further: Arc::default() }
    }
}

/// A team variable points to one. None is ever freed, as the library does not learn when its variables go.
pub struct Team {
    split: Split,
    /// The PE of each image.
    pub pes: Box<[i32]>,
    number: i32,
    parent: Option<&'static Team>,
    siblings: Siblings,
    children: Mutex<Vec<&'static Team>>,
    /// The address of the variable that `form team` was given.
    variable: usize,
}

/// Release and acquire publish a new team to the program's other threads.
static CURRENT: AtomicPtr<Team> = AtomicPtr::new(null_mut());

#[inline(always)]
pub fn current() -> &'static Team {
    // SAFETY: teams are never freed.
    unsafe { CURRENT.load(Acquire).as_ref() }.unwrap_or_else(first)
}

#[cold]
fn first() -> &'static Team {
    image();
    current()
}

/// The PE of a selector `[index, team=team]` or `[index, team_number=number]`, in which either may be null.
#[inline(always)]
pub unsafe fn select(index: i32, team: *const Option<&'static Team>, number: *const i32) -> Result<i32> {
    if team.is_null() && number.is_null() {
        return current().pe(index);
    }
    pe_among(if team.is_null() { numbered(*number)? } else { &enclosing(*team)?.pes }, index)
}

fn enclosing(team: Option<&'static Team>) -> Result<&'static Team> {
    let team = formed(team)?;
    if current().lineage().any(|ancestor| std::ptr::eq(ancestor, team)) {
        return Ok(team);
    }
    error(NO_SUCH_TEAM, "the team is out of reach: name the current team, or one that encloses it")
}

/// The team of an optional argument.
unsafe fn given(r: Routine, team: *const Option<&'static Team>) -> &'static Team {
    team.as_ref().map_or_else(current, |&team| or_fail(r, formed(team)))
}

#[inline(always)]
fn pe_among(pes: &[i32], index: i32) -> Result<i32> {
    #[cold]
    fn no_such_image(index: i32, images: usize) -> Result<i32> {
        error(MISUSE, format_args!("image {index} does not exist: the team has {images}, so use 1 to {images}"))
    }
    pes.get((index as usize).wrapping_sub(1)).copied().map_or_else(|| no_such_image(index, pes.len()), Ok)
}

fn formed(team: Option<&'static Team>) -> Result<&'static Team> {
    team.map_or_else(|| error(MISUSE, "the team variable has no value: give it one with form team"), Ok)
}

/// The PEs of the current team's sibling with this number, or else of its ancestor.
fn numbered(number: i32) -> Result<&'static [i32]> {
    let ancestor = || current().lineage().find(|team| team.number == number).map(|team| &team.pes);
    match current().siblings.get(&number).or_else(ancestor) {
        Some(pes) => Ok(pes),
        None => error(
            NO_SUCH_TEAM,
            format_args!("no team has the number {number} here: name one formed with the current team"),
        ),
    }
}

impl Team {
    /// Makes the initial team.
    pub fn start(r: Routine) {
        let world = shmem_core::Team::world(r);
        // SAFETY: the program has not begun, so no other thread runs a collective.
        let core = unsafe { world.guard(r) }.split_strided(0, 1, world.n_pes()).unwrap_or_else(|error| fail(r, error));
        let siblings = Siblings::from([(INITIAL_NUMBER, (0..world.n_pes()).collect())]);
        Self::new(Split::new(core.expect("every PE is a member")), INITIAL_NUMBER, None, siblings, 0).make_current();
    }

    fn new(
        split: Split,
        number: i32,
        parent: Option<&'static Team>,
        siblings: Siblings,
        variable: usize,
    ) -> &'static Self {
        let (pes, children) = (siblings[&number].clone(), Mutex::default());
        Box::leak(Box::new(Self { split, pes, number, parent, siblings, children, variable }))
    }

    #[inline(always)]
    pub fn core(&self) -> &shmem_core::Team {
        &self.split.core
    }

    fn make_current(&'static self) {
        CURRENT.store(std::ptr::from_ref(self).cast_mut(), Release);
    }

    /// This team, its parent, and so on.
    fn lineage(&'static self) -> impl Iterator<Item = &'static Team> {
        std::iter::successors(Some(self), |team| team.parent)
    }

    #[inline(always)]
    pub fn pe(&self, index: i32) -> Result<i32> {
        pe_among(&self.pes, index)
    }

    /// As `pe`, where 0 stands for this image.
    #[inline(always)]
    pub fn pe_or_own(&self, index: i32) -> Result<i32> {
        if index == 0 { Ok(image().pe) } else { self.pe(index) }
    }

    /// For a collective call, which would end the job if an image had stopped. If the program `wants_status`, which all
    /// its images then do, a barrier finds that out first.
    #[inline(always)]
    pub unsafe fn guard(&self, r: Routine, wants_status: bool) -> Result<CollectiveGuard<'_>> {
        if wants_status {
            self.barrier(r)?;
        }
        self.split.stopped.get().map_or_else(|| Ok(self.core().guard(r)), |&pe| stopped(pe))
    }

    /// Whether a barrier has found that an image has stopped.
    pub fn has_stopped_image(&self) -> bool {
        self.split.stopped.get().is_some()
    }

    /// Ends the segment, and waits for the team's images.
    #[inline(always)]
    pub unsafe fn barrier(&self, r: Routine) -> Result {
        image().end_segment(r);
        if let Some(&pe) = self.split.stopped.get() {
            return stopped(pe);
        }
        self.core().guard(r).try_barrier().or_else(|departed| stopped(*self.split.stopped.get_or_init(|| departed.pe)))
    }

    unsafe fn form(
        &'static self,
        r: Routine,
        number: i32,
        index: Option<i32>,
        variable: usize,
        status: Status,
    ) -> Result<&'static Team> {
        image().end_segment(r);
        let guard = self.guard(r, status.is_wanted())?;
        let siblings = self.arrange(&guard.gather([number, index.is_some().into(), index.unwrap_or(0)]))?;
        // A loop that forms the same teams again and again would otherwise run out of memory.
        let is_same = |child: &&Team| child.variable == variable && child.siblings == siblings;
        if let Some(earlier) = self.children.lock().iter().copied().find(is_same) {
            return Ok(earlier);
        }
        // All images find an earlier split into the same groups, or none does.
        let groups = Groups::from_iter(siblings.values().cloned());
        let earlier = self.split.further.lock().get(&groups).cloned();
        let split = match earlier {
            Some(split) => split,
            None => {
                let rank = siblings[&number].iter().position(|&pe| pe == image().pe).expect("it is in its team");
                let core =
                    guard.split_color(Some(number as u64), rank as i128).or_else(|cause| error(NO_MEMORY, cause))?;
                let split = Split::new(core.expect("this image has a colour"));
                self.split.further.lock().insert(groups, split.clone());
                split
            }
        };
        let team = Self::new(split, number, Some(self), siblings, variable);
        self.children.lock().push(team);
        Ok(team)
    }

    /// Each image has given a team's number, whether it wants a certain index, and that index. All find the same errors.
    fn arrange(&self, wishes: &[[i32; 3]]) -> Result<Siblings> {
        let mut groups = BTreeMap::<i32, Vec<(i32, Option<i32>)>>::new();
        for (&[number, has_index, index], &pe) in wishes.iter().zip(&self.pes) {
            if number <= 0 {
                return error(
                    MISUSE,
                    format_args!("image {} gave the team number {number}: give a positive one", pe + 1),
                );
            }
            groups.entry(number).or_default().push((pe, (has_index != 0).then_some(index)));
        }
        let mut siblings = Siblings::new();
        for (number, members) in groups {
            let (mut places, len) = (vec![None; members.len()], members.len());
            for (pe, index) in members.iter().filter_map(|&(pe, index)| Some((pe, index?))) {
                match places.get_mut((index as usize).wrapping_sub(1)) {
                    Some(place @ None) => *place = Some(pe),
                    _ => {
                        return error(
                            MISUSE,
                            format_args!("team {number} cannot have new_index={index}: give each of 1 to {len} once"),
                        );
                    }
                }
            }
            let mut others = members.iter().filter(|member| member.1.is_none()).map(|member| member.0);
            siblings.insert(number, places.into_iter().filter_map(|pe| pe.or_else(|| others.next())).collect());
        }
        Ok(siblings)
    }

    fn is_parent_of(&self, team: &Team) -> bool {
        self.children.lock().iter().any(|&child| std::ptr::eq(child, team))
    }
}

unsafe fn change(r: Routine, team: Option<&'static Team>) -> Result {
    let team = formed(team)?;
    if !current().is_parent_of(team) {
        return error(MISUSE, "the team was not formed by the current team: form it here first");
    }
    team.make_current();
    team.barrier(r)
}

unsafe fn end(r: Routine) -> Result {
    let team = current();
    let Some(parent) = team.parent else { return error(MISUSE, "the initial team cannot be left: change team first") };
    let result = team.barrier(r).and_then(|()| crate::coarray::deallocate_all_of(r, team));
    parent.make_current();
    result
}

unsafe fn sync(r: Routine, team: Option<&'static Team>) -> Result {
    let team = formed(team)?;
    if !current().is_parent_of(team) && !current().lineage().any(|ancestor| std::ptr::eq(ancestor, team)) {
        return error(
            MISUSE,
            "the team is out of reach: name the current team, an ancestor, or one that it has formed",
        );
    }
    team.barrier(r)
}

entry! {
    "form team" as r: fn form_team(
        number: i32, team: *mut &'static Team, index: *const i32, stat: *mut i32, errmsg: *mut u8, len: usize,
    ) {
        let status = Status::new(stat, errmsg, len);
        if let Some(formed) = status.report(r, current().form(r, number, index.as_ref().copied(), team.addr(), status)) {
            team.write(formed);
        }
    }
}

entry! {
    "form team" as r: fn form_team_before_16(number: i32, team: *mut &'static Team) {
        team.write(or_fail(r, current().form(r, number, None, team.addr(), Status::NONE)));
    }
}

entry! {
    "change team" as r: fn change_team(team: Option<&'static Team>, stat: *mut i32, errmsg: *mut u8, len: usize) {
        Status::new(stat, errmsg, len).report(r, change(r, team));
    }
}

entry! {
    "change team" as r: fn change_team_before_16(team: *const Option<&'static Team>) {
        or_fail(r, change(r, *team));
    }
}

entry! {
    "end team" as r: fn end_team(stat: *mut i32, errmsg: *mut u8, len: usize) {
        Status::new(stat, errmsg, len).report(r, end(r));
    }
}

entry! {
    "end team" as r: fn end_team_before_16() {
        or_fail(r, end(r));
    }
}

entry! {
    "sync team" as r: fn sync_team(team: Option<&'static Team>, stat: *mut i32, errmsg: *mut u8, len: usize) {
        Status::new(stat, errmsg, len).report(r, sync(r, team));
    }
}

entry! {
    "sync team" as r: fn sync_team_before_16(team: *const Option<&'static Team>) {
        or_fail(r, sync(r, *team));
    }
}

#[unsafe(export_name = "ferrite_caf_this_image")]
extern "C" fn this_image(team: Option<&'static Team>) -> i32 {
    team.unwrap_or_else(current).core().my_pe() + 1
}

/// The team that is `distance` levels up, or the initial one.
fn ancestor(distance: i32) -> &'static Team {
    current().lineage().take(distance.max(0) as usize + 1).last().expect("the lineage starts with the team itself")
}

#[unsafe(export_name = "ferrite_caf_this_image_before_16")]
extern "C" fn this_image_before_16(distance: i32) -> i32 {
    this_image(Some(ancestor(distance)))
}

#[unsafe(export_name = "ferrite_caf_num_images")]
extern "C" fn num_images(team: Option<&'static Team>, number: Option<&i32>) -> i32 {
    match number {
        Some(&number) => or_fail(Routine(&"num_images"), numbered(number)).len() as i32,
        None => team.unwrap_or_else(current).pes.len() as i32,
    }
}

/// `failed` is 1 to count the failed images, of which a running job has none.
#[unsafe(export_name = "ferrite_caf_num_images_before_16")]
extern "C" fn num_images_before_16(distance: i32, failed: i32) -> i32 {
    if failed == 1 { 0 } else { ancestor(distance).pes.len() as i32 }
}

#[unsafe(export_name = "ferrite_caf_team_number")]
extern "C" fn team_number(team: Option<&'static Team>) -> i32 {
    team.unwrap_or_else(current).number
}

#[unsafe(export_name = "ferrite_caf_get_team")]
extern "C" fn get_team(level: Option<&i32>) -> &'static Team {
    match level {
        Some(0) => ancestor(i32::MAX),
        Some(1) => ancestor(1),
        Some(2) | None => current(),
        Some(level) => fail(
            Routine(&"get_team"),
            format_args!("there is no level {level}: give initial_team, parent_team or current_team"),
        ),
    }
}

unsafe fn status_of(r: Routine, index: i32, team: *const Option<&'static Team>) -> i32 {
    image().begin_segment();
    if job::has_left(r, or_fail(r, given(r, team).pe(index))) { STOPPED_IMAGE } else { 0 }
}

entry! {
    "image_status" as r: fn image_status(index: i32, team: *const Option<&'static Team>) -> i32 {
        status_of(r, index, team)
    }
}

entry! {
    "image_status" as r: fn image_status_before_16(index: i32) -> i32 {
        status_of(r, index, null())
    }
}

entry! {
    "stopped_images" as r: fn stopped_images(result: *mut Descriptor, team: *const Option<&'static Team>, kind: *const i32) {
        let pes = &given(r, team).pes;
        let indices = Vec::from_iter((1..).zip(pes).filter(|&(_, &pe)| job::has_left(r, pe)).map(|(index, _)| index));
        list(r, result, &indices, kind);
    }
}

/// A failed image ends the job, so a running one has none.
#[unsafe(export_name = "ferrite_caf_failed_images")]
unsafe extern "C" fn failed_images(result: *mut Descriptor, _team: *const (), kind: *const i32) {
    list(Routine(&"failed_images"), result, &[], kind);
}

/// The compiler expects the result's bounds to start at 0.
unsafe fn list(r: Routine, result: *mut Descriptor, indices: &[i32], kind: *const i32) {
    let len = kind.as_ref().map_or(4, |&kind| kind as usize);
    let base = descriptor::malloc(r, indices.len() * len);
    for (place, &index) in indices.iter().enumerate() {
        write_integer(base.add(place * len), len, index.into());
    }
    ((*result).element_len, (*result).rank, (*result).class) = (len, 1, INTEGER);
    descriptor::describe(result, base, 0, std::iter::once(indices.len()));
}
