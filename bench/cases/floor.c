/* The work of some cases of features.c with no library, on 2 PEs: memcpy within a host, and a TCP socket between two.
 * OpenSHMEM only brings the two together.
 */
#include "with_shmem.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pattern.h"

#define BUFFER (256 * MIB)

static char *source, *dest;
static int wire = -1;

/* Sends and receives at once, polling. */
static void exchange(const char *out, size_t to_send, char *in, size_t to_receive) {
    while (to_send || to_receive) {
        ssize_t done;
        if (to_send && (done = send(wire, out, to_send, MSG_DONTWAIT)) > 0) out += done, to_send -= done;
        if (!to_receive) continue;
        if ((done = recv(wire, in, to_receive, MSG_DONTWAIT)) > 0) in += done, to_receive -= done;
        else check(done < 0 && errno == EAGAIN, "the connection");
    }
}

static void copy(void *to, const void *from, size_t bytes) {
    static void *(*volatile opaque)(void *, const void *, size_t) = memcpy;
    opaque(to, from, bytes);
}

/* The variant is the sender. On a socket the other way carries one byte: a put's answer, or a get's request. */
static double block(long n, size_t bytes) {
    const int sender = variant;
    const size_t out = me == sender ? bytes : 1, in = me == sender ? 1 : bytes;
    char *to = shmem_ptr(dest, !sender), *from = shmem_ptr(source, sender);
    if (me == sender) fill(source, bytes, me);
    else memset(dest, 0, bytes);
    TIMED_IF(me == 0 || wire >= 0,
             if (wire < 0) copy(to, from, bytes);
             else if (me == 0) exchange(source, out, NULL, 0), exchange(NULL, 0, dest, in);
             else exchange(NULL, 0, dest, in), exchange(source, out, NULL, 0));
    check(me == sender || holds(dest, bytes, sender, 0), "a block");
    return took;
}

/* With no synchronisation within a host, so it starts where that hardly counts. */
static double alltoall(long n, size_t bytes) {
    const char *theirs = shmem_ptr(source, !me);
    fill(source, 2 * bytes, me), memset(dest, 0, 2 * bytes), memset(dest + BUFFER / 2, 0, 2 * bytes);
    char *to = dest;
    TIMED_TOGETHER(to = dest + i % 2 * BUFFER / 2; copy(to + me * bytes, source + me * bytes, bytes);
                   if (wire < 0) copy(to + !me * bytes, theirs + me * bytes, bytes);
                   else exchange(source + !me * bytes, bytes, to + !me * bytes, bytes));
    for (int pe = 0; pe < 2; pe++) check(holds(to + pe * bytes, bytes, pe, me * bytes / 8), "alltoall");
    return took;
}

static void pass(long *theirs, long value) {
    if (wire < 0) __atomic_store_n(theirs, value, __ATOMIC_RELEASE);
    else exchange((char *)&value, sizeof value, NULL, 0);
}

static double ring(long n, size_t unused) {
    long *token = memset(dest, unused, sizeof *token), *theirs = shmem_ptr(token, !me);
    TIMED(if (me == 0) pass(theirs, i + 1);
          if (wire >= 0) exchange(NULL, 0, dest, sizeof *token);
          while (__atomic_load_n(token, __ATOMIC_ACQUIRE) != i + 1);
          if (me == 1) pass(theirs, i + 1));
    return took / 2;
}

static const struct timed_case cases[] = {
    {"put", block, 0, {1, BUFFER, 2}},
    {"get", block, 1, {1, BUFFER, 2}},
    {"ring-wait", ring},
    {"alltoall", alltoall, 0, {32 * KIB, 16 * MIB, 2}},
};

/* PE 0 listens at the address of its host's name. */
static void connect_pes(void) {
    static struct sockaddr_in address;
    socklen_t length = sizeof address;
    wire = socket(AF_INET, SOCK_STREAM, 0);
    /* Where BBR is the default, its pacing would halve the rate. */
    setsockopt(wire, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
    if (me == 0) {
        char name[256];
        struct addrinfo *found = NULL;
        gethostname(name, sizeof name);
        check(!getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found), "this host's address");
        check(!bind(wire, found->ai_addr, found->ai_addrlen) && !listen(wire, 1), "listening");
        getsockname(wire, (struct sockaddr *)&address, &length);
        shmem_putmem(&address, &address, sizeof address, 1);
    }
    shmem_barrier_all();
    if (me == 0) wire = accept(wire, NULL, NULL);
    check(me == 0 ? wire >= 0 : !connect(wire, (struct sockaddr *)&address, length), "connecting");
    setsockopt(wire, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void set_up(void) {
    start();
    check(npes == 2, "needs two PEs");
    source = symmetric(BUFFER), dest = symmetric(BUFFER);
    if (!shmem_ptr(dest, !me)) connect_pes();
}

MAIN(cases, set_up, finish)
