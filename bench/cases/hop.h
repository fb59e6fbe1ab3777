/* The time that a cache line takes from one PE's core to the other's, measured with no library. It changes fivefold when
 * a hypervisor moves a core to another die, so figures compare only with those that had a like hop.
 */
#include <fcntl.h>
#include <sys/mman.h>

/* Nanoseconds on PE 0, or 0 if unknown. It needs 2 PEs, and a HOP_FILE in the environment that both can map. */
static double hop(void) {
    enum { WARM_UP = 50, TRIPS = 100 };
    static volatile long *ball;
    if (npes != 2 || !getenv("HOP_FILE")) return 0;
    if (!ball) ball = mmap(NULL, sizeof *ball, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("HOP_FILE"), O_RDWR), 0);
    check(ball != MAP_FAILED, "HOP_FILE");
    if (me == 0) *ball = 0;
    barrier_all();
    double began = now();
    for (int trip = -WARM_UP; trip < TRIPS; trip++) {
        if (trip == 0) began = now();
        /* The two may share a core. */
        for (long spins = 1; *ball % 2 != me; spins++)
            if (spins % 100000 == 0 && now() - began > 5e6) return 0;
        ++*ball;
    }
    return (now() - began) / (2 * TRIPS);
}
