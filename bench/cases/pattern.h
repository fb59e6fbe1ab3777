/* Contents that tell which PE, and which place there, some bytes came from. */
static inline uint64_t pattern_word(int pe, size_t word) {
    return (word + 1) * 0x9e3779b97f4a7c15 + pe * 0x0101010101010101;
}

static inline void fill(void *buffer, size_t bytes, int pe) {
    uint64_t word;
    for (size_t i = 0; i < bytes / 8; i++) word = pattern_word(pe, i), memcpy((char *)buffer + 8 * i, &word, 8);
    word = pattern_word(pe, bytes / 8);
    memcpy((char *)buffer + bytes / 8 * 8, &word, bytes % 8);
}

/* Whether the buffer holds what `fill` gives that PE, from the word `first` on. */
static inline int holds(const void *buffer, size_t bytes, int pe, size_t first) {
    uint64_t word, difference = 0;
    for (size_t i = 0; i < bytes / 8; i++)
        memcpy(&word, (const char *)buffer + 8 * i, 8), difference |= word ^ pattern_word(pe, first + i);
    word = pattern_word(pe, first + bytes / 8);
    return !difference && memcmp((const char *)buffer + bytes / 8 * 8, &word, bytes % 8) == 0;
}
