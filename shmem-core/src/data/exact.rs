//! Sums with no error but one rounding at the end, so that neither the order nor the grouping of the terms matters.
//!
//! A sum is one long fixed-point integer, in units of the least double. A sum of products has a margin of digits at
//! each end, because a product may lie as far again outside the range of doubles.

use bytemuck::{Pod, Zeroable};

/// A digit counts 32 bits. The rest of its word takes carries, so that sums add digit by digit.
const DIGIT_BITS: usize = 32;
/// The 2098 bits that doubles span, and room for 2^64 terms.
const DIGITS: usize = 68;
/// Covers the 1074 bits by which a product may lie below the least double, and the 1024 above the greatest.
const MARGIN: usize = 34;
/// The two words before the digits are nonzero once a term was positive infinity, and negative infinity. A NaN counts
/// as both.
const FLAGS: usize = 2;
/// The place of the bit for 1 in a sum that has no margin.
const UNIT_PLACE: u32 = 1074;
/// Within this range a product and the error of its rounding are both normal doubles, in any rounding mode.
const SAFE_PRODUCTS: std::ops::Range<f64> = 1e-270..1e307;
const FRACTION_BITS: u32 = 52;
const FRACTION: u64 = (1 << FRACTION_BITS) - 1;
const SPECIAL_EXPONENT: u32 = 0x7ff;
/// How many terms are added at a time: their significands sum within 63 bits, and they stay in the first-level cache.
const BLOCK: usize = 512;
/// Fewer terms are not worth a block.
const FEW: usize = 16;

/// A type of term, and of result.
pub trait Real: Copy + Into<f64> + 'static {
    const PRECISION: usize;
    /// The place of the least number's bit in a sum that has no margin.
    const LEAST_BIT: usize;
    const INFINITY_BITS: u64;
    fn from_parts(negative: bool, magnitude_bits: u64) -> Self;
}

macro_rules! real {
    ($($type:ident $bits:ty),*) => {$(
        impl Real for $type {
            const PRECISION: usize = $type::MANTISSA_DIGITS as usize;
            const LEAST_BIT: usize = (UNIT_PLACE as i32 + $type::MIN_EXP - $type::MANTISSA_DIGITS as i32) as usize;
            const INFINITY_BITS: u64 = $type::INFINITY.to_bits() as u64;
            fn from_parts(negative: bool, magnitude_bits: u64) -> Self {
                Self::from_bits(magnitude_bits as $bits | <$bits>::from(negative) << (<$bits>::BITS - 1))
            }
        }
    )*};
}
real!(f32 u32, f64 u64);

/// An exact sum in the making. Between calls every digit but the last, which has the sign, is within its 32 bits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Sum<const WORDS: usize>([i64; WORDS]);

/// A sum that takes products too.
pub(crate) type SumOfProducts = Sum<{ FLAGS + DIGITS + 2 * MARGIN }>;
/// Half as long, for sums of plain terms, of which one call may reduce many.
pub(crate) type SumOfTerms = Sum<{ FLAGS + DIGITS }>;

impl<const WORDS: usize> Default for Sum<WORDS> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl SumOfProducts {
    /// Adds the products `x[i] * y[i]`, without rounding them.
    pub(crate) fn add_products<T: Real>(&mut self, x: &[T], y: &[T]) {
        assert_eq!(x.len(), y.len(), "the factors come in pairs");
        let [mut products, mut errors] = [[0.0; BLOCK]; 2];
        for (x, y) in x.chunks(BLOCK).zip(y.chunks(BLOCK)) {
            if multiply(x, y, &mut products, &mut errors) {
                self.add_block(&products[..x.len()]);
                if 2 * T::PRECISION > f64::PRECISION {
                    self.add_block(&errors[..x.len()]);
                }
            } else {
                x.iter().zip(y).for_each(|(&x, &y)| self.add_product(x.into(), y.into()));
                self.carry();
            }
        }
        self.carry();
    }

    /// Multiplies the significands as integers, which neither overflows nor underflows.
    fn add_product(&mut self, x: f64, y: f64) {
        if !x.is_finite() || !y.is_finite() {
            return self.add_term(x * y);
        }
        let [(x_place, x_significand), (y_place, y_significand)] = [x, y].map(decompose);
        let product = i128::from(with_sign_of(x, x_significand)) * i128::from(with_sign_of(y, y_significand));
        let place = Self::LEAST_PLACE + x_place + y_place - UNIT_PLACE;
        self.add_at(place, product as i64 & FRACTION as i64);
        self.add_at(place + FRACTION_BITS, (product >> FRACTION_BITS) as i64);
    }
}

impl<const WORDS: usize> Sum<WORDS> {
    /// The place of the least double's bit.
    const LEAST_PLACE: u32 = ((WORDS - FLAGS - DIGITS) / 2 * DIGIT_BITS) as u32;

    #[inline]
    fn digits(&mut self) -> &mut [i64] {
        &mut self.0[FLAGS..]
    }

    /// Adds every `step`th of `terms`.
    pub(crate) fn add<T: Real>(&mut self, terms: &[T], step: usize) {
        if terms.len() / step < FEW {
            terms.iter().step_by(step).for_each(|&term| self.add_term(term.into()));
            return self.carry();
        }
        let mut block = [0.0; BLOCK];
        for terms in terms.chunks(step.saturating_mul(BLOCK)) {
            if step == 1 {
                block.iter_mut().zip(terms).for_each(|(wide, &term)| *wide = term.into());
            } else {
                block.iter_mut().zip(terms.iter().step_by(step)).for_each(|(wide, &term)| *wide = term.into());
            }
            self.add_block(&block[..terms.len().div_ceil(step)]);
        }
        self.carry();
    }

    fn add_block(&mut self, terms: &[f64]) {
        match sum_of_close_terms(terms) {
            Some((place, [low, high])) => {
                self.add_at(Self::LEAST_PLACE + place, low);
                self.add_at(Self::LEAST_PLACE + place + FRACTION_BITS, high);
            }
            None => terms.iter().for_each(|&term| self.add_term(term)),
        }
        // A digit gains less than 2^42 from a block, and looking costs less than carrying.
        if terms.len() == BLOCK && self.digits().iter().fold(0, |bits, digit| bits | digit.unsigned_abs()) >> 61 != 0 {
            self.carry();
        }
    }

    #[inline]
    fn add_term(&mut self, term: f64) {
        if term.is_finite() {
            let (place, significand) = decompose(term);
            self.add_at(Self::LEAST_PLACE + place, with_sign_of(term, significand));
        } else {
            self.0[0] |= i64::from(term != f64::NEG_INFINITY);
            self.0[1] |= i64::from(term != f64::INFINITY);
        }
    }

    #[inline]
    fn add_at(&mut self, place: u32, value: i64) {
        let shifted = i128::from(value) << (place as usize % DIGIT_BITS);
        let digits = &mut self.digits()[place as usize / DIGIT_BITS..][..3];
        digits[0] += i64::from(shifted as u32);
        digits[1] += i64::from((shifted >> DIGIT_BITS) as u32);
        digits[2] += (shifted >> (2 * DIGIT_BITS)) as i64;
    }

    pub(crate) fn carry(&mut self) {
        let mut carry = 0;
        for digit in &mut self.0[FLAGS..WORDS - 1] {
            let total = *digit + carry;
            (*digit, carry) = (i64::from(total as u32), total >> DIGIT_BITS);
        }
        self.0[WORDS - 1] += carry;
    }

    /// The nearest number, with ties to even. A sum that is zero is positive.
    pub(crate) fn round<T: Real>(&self) -> T {
        match [self.0[0], self.0[1]].map(|count| count != 0) {
            [true, true] => return T::from_parts(false, T::INFINITY_BITS | 1 << (T::PRECISION - 2)),
            [positive, negative] if positive || negative => return T::from_parts(negative, T::INFINITY_BITS),
            _ => {}
        }
        let (negative, mut magnitude) = (self.0[WORDS - 1] < 0, *self);
        if negative {
            magnitude.digits().iter_mut().for_each(|digit| *digit = -*digit);
            magnitude.carry();
        }
        let (digits, least_bit) = (magnitude.digits(), Self::LEAST_PLACE as usize + T::LEAST_BIT);
        let Some(top) = digits.iter().rposition(|&digit| digit != 0) else { return T::from_parts(false, 0) };
        let bits = top * DIGIT_BITS + digits[top].ilog2() as usize + 1;
        let last_kept = bits.saturating_sub(T::PRECISION).max(least_bit);

        // Four digits hold the kept bits and at least one digit below them. Any lower bit only breaks a tie.
        let first = (last_kept / DIGIT_BITS).saturating_sub(1);
        let window = digits[first..].iter().take(4).rfold(0u128, |window, &digit| window << DIGIT_BITS | digit as u128);
        let dropped = last_kept - first * DIGIT_BITS;
        let kept = (window >> dropped) as u64;
        let breaks_tie = kept & 1 == 1 || digits[..first].iter().any(|&digit| digit != 0);
        let rounds_up = 2 * (window & ((1 << dropped) - 1)) + u128::from(breaks_tie) > 1 << dropped;
        // The significand's leading bit, and a carry out of it, add to the exponent.
        let exponent = ((last_kept - least_bit) as u64) << (T::PRECISION - 1);
        T::from_parts(negative, (exponent + kept + u64::from(rounds_up)).min(T::INFINITY_BITS))
    }
}

/// The place of a term's last bit in a sum, and its significand.
#[inline(always)]
fn decompose(term: f64) -> (u32, u64) {
    let magnitude = term.abs().to_bits();
    let exponent = magnitude >> FRACTION_BITS;
    let place = exponent - u64::from(exponent != 0);
    (place as u32, magnitude - (place << FRACTION_BITS))
}

#[inline(always)]
fn with_sign_of(term: f64, magnitude: u64) -> i64 {
    let sign = term.to_bits() as i64 >> 63;
    (magnitude as i64 ^ sign) - sign
}

crate::os::cpu::vectorised!(
    512,
    /// If all terms are finite and within a factor of about 2^52, which is usual: a place, and their sum in two words of
    /// 52 bits from there up. It is integer arithmetic that vectorises, whatever the rounding mode.
    fn sum_of_close_terms(terms: &[f64]) -> Option<(u32, [i64; 2])> {
        let (mut least, mut most) = (u32::MAX, 0);
        for term in terms {
            let magnitude = term.abs().to_bits();
            // The subtraction sends zeros out of the way. At worst it takes another exponent for one less.
            least = least.min((magnitude.wrapping_sub(1) >> FRACTION_BITS) as u32);
            most = most.max((magnitude >> FRACTION_BITS) as u32);
        }
        let lowest = least.min(most).saturating_sub(1);
        if most == SPECIAL_EXPONENT || most > lowest + FRACTION_BITS + 1 {
            return None;
        }
        let (mut low, mut high) = (0i64, 0i64);
        for &term in terms {
            let (place, significand) = decompose(term);
            let shift = place.wrapping_sub(lowest);
            low = low.wrapping_add(with_sign_of(term, significand.wrapping_shl(shift) & FRACTION));
            high = high.wrapping_add(with_sign_of(term, significand.wrapping_shr(FRACTION_BITS.wrapping_sub(shift))));
        }
        Some((lowest, [low, high]))
    }
);

crate::os::cpu::vectorised!(
    512,
    /// Each product as a double, and what its rounding lost. Returns whether those are exact, which is usual.
    fn multiply<T: Real>(x: &[T], y: &[T], products: &mut [f64; BLOCK], errors: &mut [f64; BLOCK]) -> bool {
        // This looks at the bits, because the processor may be set to take a subnormal factor for zero.
        let is_zero = |factor: f64| factor.to_bits() << 1 == 0;
        let mut is_exact = true;
        for (((&x, &y), product), error) in x.iter().zip(y).zip(products).zip(errors) {
            let (x, y): (f64, f64) = (x.into(), y.into());
            *product = x * y;
            *error = x.mul_add(y, -*product);
            let magnitude = product.abs();
            is_exact &=
                (magnitude < SAFE_PRODUCTS.end) & ((magnitude >= SAFE_PRODUCTS.start) | is_zero(x) | is_zero(y));
        }
        is_exact
    }
);

#[cfg(all(test, not(loom)))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sum<T: Real>(terms: &[T]) -> T {
        let mut sum = SumOfTerms::default();
        sum.add(terms, 1);
        sum.round()
    }

    fn finite() -> impl Strategy<Value = f64> {
        any::<u64>().prop_map(f64::from_bits).prop_filter("finite", |term| term.is_finite())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// The processor rounds one addition correctly, subnormal and overflowing ones too.
        #[test]
        fn two_terms_add_as_the_processor_does(bits: u64, near in 0u64..60 << 52, signs in 0u64..4, edge in 0..3usize) {
            let first = [bits >> 1, bits >> 10, f64::MAX.to_bits() - (bits >> 11)][edge].min(f64::MAX.to_bits());
            let (a, b) = (f64::from_bits(first | signs << 63), f64::from_bits(first.saturating_sub(near) | signs >> 1 << 63));
            prop_assert_eq!(sum(&[a, b]).to_bits(), (a + b + 0.0).to_bits());
            let (a, b) = (f32::from_bits(bits as u32 >> (edge * 4)), f32::from_bits((bits as u32 >> (edge * 4)) ^ (near >> 30) as u32));
            prop_assume!(a.is_finite() && b.is_finite());
            prop_assert_eq!(sum(&[a, b]).to_bits(), (a + b + 0.0).to_bits());
        }

        #[test]
        fn sums_match_wide_integers(terms in prop::collection::vec((-1i64 << 53..1 << 53, 0..60), 0..1500), spread in 1..60) {
            let wide = |&(significand, shift): &(i64, i32)| i128::from(significand) << (shift % spread);
            let doubles: Vec<f64> = terms.iter().map(|term| wide(term) as f64).collect();
            prop_assert_eq!(sum(&doubles), terms.iter().map(wide).sum::<i128>() as f64);
        }

        #[test]
        fn products_match_wide_integers(pairs in prop::collection::vec((-1i64 << 53..1 << 53, -1i64 << 53..1 << 53), 0..1500)) {
            let (x, y): (Vec<f64>, Vec<f64>) = pairs.iter().map(|&(x, y)| (x as f64, y as f64)).unzip();
            let (mut sum, exact) = (SumOfProducts::default(), pairs.iter().map(|&(x, y)| i128::from(x) * i128::from(y)).sum::<i128>());
            sum.add_products(&x, &y);
            prop_assert_eq!((sum.round::<f64>(), sum.round::<f32>()), (exact as f64, exact as f32));
        }

        /// The processor rounds a fused multiplication and addition once, over the whole range of products.
        #[test]
        fn products_of_any_size_are_exact(pairs in prop::collection::vec((finite(), finite()), 0..300), x in finite(), y in finite(), z in finite(), is_tiny: bool) {
            let z = if is_tiny { f64::from_bits(z.to_bits() >> 40) } else { z };
            let negated = pairs.iter().map(|&(x, y)| (y, -x));
            let (xs, ys): (Vec<f64>, Vec<f64>) = pairs.iter().copied().chain([(x, y), (z, 1.0)]).chain(negated).unzip();
            let mut sum = SumOfProducts::default();
            sum.add_products(&xs, &ys);
            prop_assert_eq!(sum.round::<f64>(), x.mul_add(y, z));
        }

        #[test]
        fn any_terms_cancel(terms in prop::collection::vec(finite(), 0..700), survivor in finite()) {
            let all: Vec<f64> = terms.iter().copied().chain([survivor]).chain(terms.iter().map(|term| -term)).collect();
            prop_assert_eq!(sum(&all), survivor);
        }
    }

    #[test]
    fn the_least_bit_breaks_a_tie() {
        let half = f64::EPSILON / 2.0;
        assert_eq!([sum(&[1.0, half]), sum(&[1.0, half, 5e-324])], [1.0, 1.0 + f64::EPSILON]);
        assert_eq!(sum(&[1.0, f32::EPSILON / 2.0, 1e-45]), 1.0 + f32::EPSILON);
    }

    #[test]
    fn special_values_follow_ieee_754() {
        let (infinity, max) = (f64::INFINITY, f64::MAX);
        assert_eq!([sum(&[max, max, -max]), sum(&[max, max]), sum(&[max, max, -infinity])], [max, infinity, -infinity]);
        assert!(sum(&[infinity, -infinity]).is_nan() && sum(&[1.0, f32::NAN]).is_nan());
        assert_eq!([sum::<f64>(&[]), sum(&[-0.0]), sum(&[-1.0, 1.0])].map(f64::to_bits), [0; 3]);
    }
}
