CFLAGS += $(shell pkg-config --cflags shmem)
LDLIBS += $(shell pkg-config --libs shmem)

app: app.c
