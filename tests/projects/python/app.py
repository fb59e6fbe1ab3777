from shmem4py import shmem

me, npes = shmem.my_pe(), shmem.n_pes()
received = shmem.zeros(1, dtype=int)
shmem.barrier_all()
shmem.atomic_set(received, me, (me + 1) % npes)
shmem.barrier_all()
print(f"PE {me} got {received[0]}")
