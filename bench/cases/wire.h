/* A bare TCP connection between two PEs, for the floors. */
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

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
