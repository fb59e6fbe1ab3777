//! What must hold for any bytes that a peer sends. The tests here choose the bytes from a seed, and `fuzz/run batches`
//! lets libFuzzer choose them.

#[expect(unsafe_code)]
mod batch;
mod headers;
mod model;

pub use batch::check_batch;
pub use headers::check_headers;

/// The whole words of an input.
fn words(input: &[u8]) -> Vec<u64> {
    input.chunks_exact(8).map(bytemuck::pod_read_unaligned).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::*;

    /// Runs a check on inputs from a fixed seed, and adds up its counts.
    fn total(check: fn(&[u8]) -> usize, inputs: impl Strategy<Value = Vec<u64>>) -> usize {
        let mut runner = TestRunner::deterministic();
        (0..3000).map(|_| check(bytemuck::cast_slice(&inputs.new_tree(&mut runner).unwrap().current()))).sum()
    }

    fn field() -> impl Strategy<Value = u64> {
        let extreme = prop::sample::select(vec![u64::MAX, 1 << 63, (1 << 63) - 1, 1 << 32, -8i64 as u64]);
        prop_oneof![9 => 0u64..9, 1 => extreme]
    }

    /// A place near the end of the target's segment, of its neighbour's, or of one that does not exist.
    fn place() -> impl Strategy<Value = u64> {
        let label = prop_oneof![4 => Just(0), 4 => 1u64..3, 1 => Just(3)];
        let shift = crate::net::segments::slot_shift(&batch::LAYOUT);
        (label, 0..model::WINDOW as u64 + 9).prop_map(move |(label, offset)| label << shift | offset)
    }

    #[test]
    fn messages_do_what_the_model_does_or_are_refused() {
        let head =
            (place(), (0u64..16, 1u64..9).prop_map(|(hint, kind)| hint << 4 | kind), prop_oneof![0u64..64, Just(255)]);
        let message = (head, prop::collection::vec(field(), 1..5))
            .prop_map(|((offset, kind, argument), rest)| [vec![offset << 16 | kind << 8 | argument], rest].concat());
        let batches = prop::collection::vec(message, 1..5).prop_map(|messages| messages.concat());
        assert!(total(check_batch, batches) > 500);
    }

    #[test]
    fn every_atomic_does_what_the_model_does() {
        let floats = [1.5, -0.0, f64::INFINITY, f64::NAN].map(|x| x.to_bits()).into_iter();
        let floats = floats.chain([1.5, -0.0, f32::INFINITY, f32::NAN].map(|x| x.to_bits().into()));
        let operand = prop_oneof![any::<u64>(), field(), prop::sample::select(Vec::from_iter(floats))];
        // A few words take all the operations. Only a compare-and-swap, 6, has a second operand.
        let message = (0u64..4, 0u64..12, 0u64..4, operand).prop_map(|(word, op, flags, operand)| {
            let rest = vec![operand; 1 + usize::from(op == 6) + usize::from(flags >= 2)];
            [vec![(120 + 8 * word) << 16 | 5 << 8 | flags << 4 | op], rest].concat()
        });
        assert_eq!(total(check_batch, prop::collection::vec(message, 4).prop_map(|all| all.concat())), 4 * 3000);
    }

    #[test]
    fn sections_do_what_the_model_does_or_are_refused() {
        let head = (place(), 0u64..4, 0u64..7, field(), prop_oneof![Just(0), field()], 0u64..41);
        let sections = (head, prop::collection::vec(field(), 0..40)).prop_map(|(head, rest)| {
            let (offset, action, list, run, unit, scale) = head;
            [vec![offset << 16 | 9 << 8, list << 32 | action, run, unit, 0, scale, 3, 3], rest].concat()
        });
        assert!(total(check_batch, sections) > 200);
    }

    #[test]
    fn requests_are_carried_out_once_and_in_order_whatever_the_headers() {
        let kind = prop::sample::select(vec![0u64, 8, 1 << 30, 1 << 31, 3 << 30]);
        let header = (0u64..4, field(), field(), kind)
            .prop_map(|(sends, number, confirms, kind)| [sends, number, confirms, kind << 32]);
        assert!(total(check_headers, prop::collection::vec(header, 1..30).prop_map(|all| all.concat())) > 1000);
    }
}
