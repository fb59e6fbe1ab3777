/* Counts puts through ARMCI's profiling interface. The library's own routines must not come through here. */
#include <armci.h>
#include <stdio.h>

static int puts_seen;

int ARMCI_Put(void *src, void *dst, int bytes, int proc) {
    puts_seen++;
    return PARMCI_Put(src, dst, bytes, proc);
}

int main(void) {
    void *blocks[2];
    ARMCI_Init();
    int me = armci_msg_me(), other = 1 - me;
    ARMCI_Malloc(blocks, 2 * sizeof(int));
    ARMCI_Put(&me, blocks[other], sizeof me, other);
    ARMCI_PutValueInt(me, (int *)blocks[other] + 1, other);
    ARMCI_Barrier();
    if (puts_seen != 1 || *(int *)blocks[me] != other) return 1;
    ARMCI_Finalize();
    puts("passed");
    return 0;
}
