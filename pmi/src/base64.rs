//! Base64 with the digits for URLs and no padding: launchers cut a value at a space, and Cray's also at `=` and `;`.

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
/// What each byte stands for, or 64 if it is no digit.
const VALUES: [u8; 256] = {
    let (mut values, mut value) = ([64; 256], 0);
    while value < 64 {
        values[DIGITS[value] as usize] = value as u8;
        value += 1;
    }
    values
};

pub fn encode(bytes: &[u8]) -> String {
    let digits =
        |[a, b, c]: [u8; 3]| [a >> 2, a << 4 | b >> 4, b << 2 | c >> 6, c].map(|bits| DIGITS[bits as usize % 64]);
    let mut text = Vec::from_iter(groups(bytes, 0).map(digits)).into_flattened();
    text.truncate((bytes.len() * 4).div_ceil(3));
    String::from_utf8(text).expect("the digits are ASCII")
}

/// Takes only what [`encode`] gives.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    let mut all_bits = 0;
    let group = |digits: [u8; 4]| {
        let [a, b, c, d] = digits.map(|digit| VALUES[digit as usize]);
        all_bits |= a | b | c | d;
        [a << 2 | b >> 4, b << 4 | c >> 2, c << 6 | d]
    };
    let mut bytes = Vec::from_iter(groups(text.as_bytes(), DIGITS[0]).map(group)).into_flattened();
    let ends_in_zeros = bytes.drain(text.len() * 3 / 4..).all(|spare| spare == 0);
    (all_bits < 64 && ends_in_zeros && text.len() % 4 != 1).then_some(bytes)
}

/// The last group is completed with `filler`.
fn groups<const N: usize>(bytes: &[u8], filler: u8) -> impl Iterator<Item = [u8; N]> {
    let (whole, rest) = bytes.as_chunks();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|i| *rest.get(i).unwrap_or(&filler)));
    whole.iter().copied().chain(last)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD as REFERENCE;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn bytes_are_encoded_as_by_the_base64_crate_and_come_back(bytes: Vec<u8>) {
            let text = super::encode(&bytes);
            prop_assert_eq!(&text, &REFERENCE.encode(&bytes));
            prop_assert_eq!(super::decode(&text), Some(bytes));
        }

        #[test]
        fn text_is_taken_or_refused_as_by_the_base64_crate(text in "[A-Za-z0-9_-]{0,9}[ =+/é]?[AQgw]{0,2}") {
            prop_assert_eq!(super::decode(&text), REFERENCE.decode(&text).ok());
        }
    }
}
