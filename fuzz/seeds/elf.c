/* A small binary with every table that peeka reads. */

/* Go's table, with one function that covers the first 64 KiB. */
__attribute__((section(".gopclntab"))) const unsigned go_table[] = {
    0xfffffff1, 0x08010000, 1,       0,        1,    0,  1, 0, 72, 0, 80,
    0,          72,         0,       84,       0,    92, 0,              /* header */
    0x6e69616d, 0,          0,       0xff1200, 0x7f,                     /* names, values */
    0,          16,         0x10000, 0,                                  /* functions */
    0,          0,          0,       0,        1,    1,  1, 0, 0,  7, 0, /* a record */
};

/* The note of a static probe. */
__attribute__((section(".note.stapsdt"), aligned(4))) const struct {
    unsigned name_size, size, type;
    char name[8];
    unsigned addresses[6];
    char texts[32];
} probe = {8, 56, 3, "stapsdt", {0x300}, "python\0gc__start\0-4@112(%rsp)"};

static inline int inlined(volatile int *number) {
    return *number * 3;
}

int _ZN4name9mangled17h0123456789abcdefE(int count) {
    volatile int numbers[count];
    numbers[0] = count;
    return inlined(numbers);
}

int _ZN1a1bIiEEvT_(int (*call)(int)) {
    return call(2) + call(3);
}
