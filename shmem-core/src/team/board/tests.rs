//! Models of the steps for loom, and counts of the cache lines that they use.

use super::block::{Shape, Width};
use super::{Board, Disagreement, test_boards};
use crate::topology::levels::Levels;
use crate::topology::sites::Sites;

fn disagree(other: Disagreement) -> bool {
    panic!("{other:?}")
}

/// `nodes` is as for `Sites::pretend`.
fn in_levels(nodes: &[Vec<usize>], members: usize) -> Vec<(Board, Levels)> {
    let sites = Sites::pretend(nodes, members);
    let sites = Vec::from_iter((0..members).map(|slot| sites.of(slot)));
    let levels = Vec::from_iter((0..members).map(|me| Levels::new(&sites, me, true).unwrap()));
    test_boards(Shape { members, groups: levels[0].groups, width: Width::Narrow }).into_iter().zip(levels).collect()
}

#[cfg(not(loom))]
pub(super) use counts::note_line;

#[cfg(not(loom))]
mod counts {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use super::*;
    use crate::Operator;
    use crate::data::buffer::Src;
    use crate::team::collective::fold_levels::fold_posts;

    thread_local!(static LINES: RefCell<BTreeSet<usize>> = RefCell::default());

    pub fn note_line<T>(address: *const T) {
        LINES.with_borrow_mut(|lines| lines.insert(address.addr() / 64));
    }

    /// Posting never waits, so one thread can play all members, and in any order.
    #[test]
    fn a_member_of_256_uses_at_most_32_lines_and_all_get_the_same_bits() {
        let hosts =
            [vec![vec![256]], vec![vec![8; 8]; 4], vec![vec![12; 3]; 8], vec![vec![1]; 2], vec![vec![1; 32]; 8]];
        let mut random = fastrand::Rng::with_seed(1);
        let (terms, mut results) = (Vec::from_iter((0..256).map(|_| random.f64())), BTreeSet::new());
        let total: f64 = terms.iter().sum();
        for nodes in hosts {
            let (members, mut counts) = (in_levels(&nodes, 256), BTreeSet::new());
            for is_by_rank in [false, true].repeat(10) {
                let mut order = Vec::from_iter(0..256);
                random.shuffle(&mut order);
                let mut lines = vec![BTreeSet::new(); 256];
                for &me in &order {
                    let (Board { seat, .. }, levels) = &members[me];
                    seat.post(7, 8, |post| post.copy_from(Src::of(&terms[me..=me])));
                    let fold = |group: &_| fold_posts(seat, group, 256, 8, Operator::sum::<f64>());
                    let path = if is_by_rank { &levels.path_by_rank } else { &levels.path };
                    // Only the last rings the bell, so a sleeper wakes once.
                    assert_eq!(seat.climb(path, disagree, fold), me == order[255]);
                    assert_eq!(seat.is_released(), me == order[255]);
                    lines[me] = LINES.take();
                }
                for ((Board { seat, .. }, _), mut lines) in members.iter().zip(lines) {
                    assert!(seat.is_released());
                    let sum: f64 = seat.release_data(8).src().read();
                    assert!((sum - total).abs() < 1e-9, "{sum} on {nodes:?}");
                    results.extend(is_by_rank.then_some(sum.to_bits()));
                    lines.extend(LINES.take());
                    counts.insert(lines.len());
                }
            }
            println!("lines on {nodes:?}: {counts:?}");
            assert!(counts.iter().all(|count| (2..=32).contains(count)));
        }
        assert_eq!(results.len(), 1);
    }

    #[test]
    fn any_member_that_disagrees_is_found_before_the_release() {
        for odd in 0..7 {
            let is_found = std::cell::Cell::new(false);
            for (me, (Board { seat, .. }, levels)) in in_levels(&[vec![2, 1], vec![1, 3]], 7).iter().enumerate() {
                seat.post(7 + u64::from(me == odd), 0, |_| {});
                seat.climb(&levels.path, |_| is_found.replace(true) | true, |_| {});
            }
            assert!(is_found.get(), "member {odd}");
        }
    }
}

#[cfg(loom)]
mod models {
    use loom::cell::Cell;
    use loom::sync::Arc;
    use loom::thread::{spawn, yield_now};

    use super::*;

    #[test]
    fn loom_data_is_read_whole_even_when_the_root_runs_ahead() {
        loom::model(|| {
            let data = Arc::new([0; 2].map(Cell::new));
            let boards = test_boards(Shape { members: 2, groups: 0, width: Width::Usual });
            let threads = Vec::from_iter(boards.into_iter().map(|Board { seat, .. }| {
                let data = data.clone();
                spawn(move || {
                    for step in 1..=3 {
                        while seat.missing(disagree).is_some() {
                            yield_now();
                        }
                        seat.post(7, 0, |_| {
                            if seat.me == 0 {
                                data[step % 2].set(step)
                            }
                        });
                        while seat.me == 1 && seat.has_posted(0) != Ok(true) {
                            yield_now();
                        }
                        assert!(seat.me == 0 || data[step % 2].get() == step);
                    }
                })
            }));
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        });
    }

    /// Loom cannot finish a model in which two threads spin, so only one member waits for the release. It then takes the
    /// next step for all, which shows that the counters are ready for it.
    #[test]
    fn loom_a_sum_climbs_through_caches_nodes_and_the_host() {
        type Sums = [Cell<usize>; 4];
        fn arrive((Board { seat, .. }, levels): &(Board, Levels), sums: &Sums) {
            seat.post(7, 0, |_| sums[seat.me].set(1 << seat.me));
            seat.climb(&levels.path, disagree, |group| {
                sums[group.parts[0]].set(group.parts.iter().map(|&part| sums[part].get()).sum());
            });
        }
        for waiter in [1, 3] {
            let mut model = loom::model::Builder::new();
            model.preemption_bound = Some(2);
            model.check(move || {
                let (sums, mut members) = (Arc::new(Sums::default()), in_levels(&[vec![2, 1], vec![1]], 4));
                let own = members.remove(waiter);
                assert_eq!(own.1.path.len(), 3);
                let threads = Vec::from_iter(members.into_iter().map(|member| {
                    let sums = sums.clone();
                    spawn(move || {
                        arrive(&member, &sums);
                        member
                    })
                }));
                arrive(&own, &sums);
                while !own.0.seat.is_released() {
                    yield_now();
                }
                assert_eq!(sums[0].get(), 15);
                arrive(&own, &sums);
                for thread in threads {
                    let member = thread.join().unwrap();
                    assert!(member.0.seat.is_released() && !own.0.seat.is_released());
                    arrive(&member, &sums);
                }
                assert!(own.0.seat.is_released() && sums[0].get() == 15);
            });
        }
    }
}
