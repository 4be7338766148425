use std::pin::pin;

use futures::poll;

use super::*;

/// Its small pool has 8 MiB, and its large one 40.
const BUDGET: usize = 48 * MIB;

#[test]
fn a_reservation_fits_waits_or_is_refused() {
    let never_fits = |needed| Err(Shortage::NeverFits { needed, limit: 40 * MIB, budget: BUDGET });
    // What another share holds, the size that this one may become, and what it asks for.
    let cases = [
        ("a small one beside the largest", 40 * MIB, Size::Small, MIB, Ok(())),
        ("a large one with room", 30 * MIB, Size::Large, 10 * MIB, Ok(())),
        ("a large one without room", 30 * MIB, Size::Large, 11 * MIB, Err(Shortage::Busy)),
        ("a large one without a worker for large ones", 0, Size::Small, 2 * MIB, Err(Shortage::Busy)),
        ("more than the pool", 0, Size::Large, 41 * MIB, never_fits(41 * MIB)),
        ("more than the pool, which needs no wait to tell", 40 * MIB, Size::Small, usize::MAX, never_fits(usize::MAX)),
    ];
    for (name, others, may_become, bytes, expected) in cases {
        let budget = Budget::new(BUDGET);
        let _others = Share::new(&budget, Size::Large).reserve(others).unwrap();
        let share = Share::new(&budget, may_become);
        assert_eq!(share.reserve(bytes).map(drop), expected, "{name}");
        assert_eq!(share.shortfall(), (expected == Err(Shortage::Busy)).then_some(bytes), "{name}");
    }
}

#[test]
fn a_share_holds_its_peak_until_it_is_dropped() {
    let budget = Budget::new(BUDGET);
    let share = Share::new(&budget, Size::Large);
    let kept = share.reserve(KIB).unwrap();
    for _ in 0..3 {
        drop(share.reserve(30 * MIB).unwrap());
    }
    assert_eq!((budget.used(), share.peak()), (30 * MIB + KIB, 30 * MIB + KIB));
    drop((share, kept));
    assert_eq!(budget.used(), 0);
}

#[test]
fn after_a_shortage_nothing_more_is_reserved() {
    let share = Share::new(&Budget::new(BUDGET), Size::Small);
    assert!(share.reserve(2 * MIB).is_err());
    assert_eq!(share.reserve(1).map(drop), Err(Shortage::Busy));
    assert_eq!(share.shortfall(), Some(2 * MIB));
}

#[tokio::test]
async fn one_who_waits_is_overtaken_only_by_small_shares_and_by_those_who_hold_memory() {
    let budget = Budget::new(BUDGET);
    let mut running = Share::new(&budget, Size::Large).reserve(10 * MIB).unwrap();
    let mut first = pin!(Share::wait_for(&budget, 35 * MIB, Size::Large));
    let mut second = pin!(Share::wait_for(&budget, 6 * MIB, Size::Large));
    assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());

    assert_eq!(Share::new(&budget, Size::Large).reserve(2 * MIB).map(drop), Err(Shortage::Busy));
    assert!(Share::new(&budget, Size::Large).reserve(MIB).is_ok());
    assert_eq!(running.grow_by(10 * MIB), Ok(()));

    drop(running);
    let first = first.await;
    assert!(poll!(&mut second).is_pending());
    drop(first);
    let _second = second.await;
    assert_eq!(budget.used(), 6 * MIB);
}

#[tokio::test]
async fn a_cancelled_wait_holds_nobody_up() {
    let budget = Budget::new(BUDGET);
    let _running = Share::new(&budget, Size::Large).reserve(10 * MIB).unwrap();
    assert!(poll!(pin!(Share::wait_for(&budget, usize::MAX, Size::Large))).is_pending());
    assert!(Share::new(&budget, Size::Large).reserve(2 * MIB).is_ok());
}

#[tokio::test]
async fn large_pieces_of_work_in_one_share_take_turns() {
    let share = Share::new(&Budget::new(BUDGET), Size::Large);
    let results = futures::future::join_all((0..3).map(|n| share.run(30 * MIB, move || n))).await;
    assert_eq!(results, [Ok(0), Ok(1), Ok(2)]);
    assert_eq!(share.peak(), 30 * MIB);
}

#[test]
fn work_of_unknown_size_gets_more_until_it_fits_or_never_could() {
    // What the work needs, and the limits that it is tried with, in MiB.
    let cases = [
        (3, vec![8], true),
        (17, vec![8, 16, 32], true),
        (40, vec![8, 16, 32, 40], true),
        (41, vec![8, 16, 32, 40], false),
    ];
    for (needed, expected, fits) in cases {
        let limits = std::cell::RefCell::new(Vec::new());
        let work = |limit| {
            limits.borrow_mut().push(limit / MIB);
            if limit >= needed * MIB { Ok(()) } else { Err(()) }
        };
        let result = Share::new(&Budget::new(BUDGET), Size::Large).run_with_limit(8 * MIB, work, |()| true);
        assert_eq!((limits.into_inner(), result.is_ok()), (expected, fits), "{needed}");
    }
}

#[test]
fn a_remote_cluster_can_use_up_only_the_memory_that_all_of_them_share() {
    let common = Share::for_remote_replies(4 * MIB);
    let [greedy, other] = [(); 2].map(|()| common.for_one_remote(MIB));
    let held = greedy.reserve(5 * MIB).unwrap();
    assert_eq!(greedy.reserve(1).map(drop), Err(Shortage::RemoteReplies));
    assert_eq!(other.reserve(MIB + 1).map(drop), Err(Shortage::RemoteReplies));
    assert!(other.reserve(MIB).is_ok());
    drop(held);
    assert!(other.reserve(5 * MIB).is_ok());
}
