//! The form of requests between images, and of their replies: words, and blocks of bytes that suit any alignment.

const ALIGN: usize = 16;

/// The first word of a request.
pub const IDENTIFY: usize = 0;
pub const READ: usize = 1;
pub const WRITE: usize = 2;
pub const ACCESS: usize = 3;
pub const IS_MAPPED: usize = 4;
pub const FREE: usize = 5;

/// A message starts at a multiple of 16 bytes, and ends with a block so that the next one does too.
pub trait Writer {
    fn words(&mut self, words: &[usize]);
    /// `fill` writes all `len` bytes.
    unsafe fn block_with(&mut self, len: usize, fill: impl FnOnce(*mut u8));

    fn block(&mut self, bytes: &[u8]) {
        // SAFETY: the copy fills the block.
        unsafe { self.block_with(bytes.len(), |to| to.copy_from(bytes.as_ptr(), bytes.len())) }
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn words(&mut self, words: &[usize]) {
        for word in words {
            self.extend_from_slice(&word.to_ne_bytes());
        }
    }

    #[inline]
    unsafe fn block_with(&mut self, len: usize, fill: impl FnOnce(*mut u8)) {
        self.reserve(len + 3 * ALIGN);
        self.words(&[len]);
        self.resize(self.len().next_multiple_of(ALIGN), 0);
        fill(self.as_mut_ptr().add(self.len()));
        self.set_len(self.len() + len);
        self.resize(self.len().next_multiple_of(ALIGN), 0);
    }
}

pub struct Reader<'a> {
    message: &'a [u8],
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(message: &'a [u8]) -> Self {
        Self { message, position: 0 }
    }

    #[inline]
    pub fn words<const N: usize>(&mut self) -> [usize; N] {
        std::array::from_fn(|_| {
            self.position += size_of::<usize>();
            usize::from_ne_bytes(*self.message[..self.position].last_chunk().expect("a word has been passed"))
        })
    }

    #[inline]
    pub fn block(&mut self) -> &'a [u8] {
        let [len] = self.words();
        let start = self.position.next_multiple_of(ALIGN);
        self.position = (start + len).next_multiple_of(ALIGN);
        &self.message[start..][..len]
    }
}

/// Serves a request of another image of the job, which runs the same program.
pub fn serve(from: usize, request: &[u8], reply: &mut Vec<u8>) {
    let mut request = Reader::new(request);
    // SAFETY: the other image has made the request from the arguments that the compiler gave it.
    unsafe {
        match request.words() {
            [ACCESS] => crate::accessor::serve(from, request, reply),
            [kind] => crate::private::serve(kind, request, reply),
        }
    }
}
