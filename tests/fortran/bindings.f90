! OpenSHMEM's Fortran bindings: each family, on a common block, saved variables and the heap.
program bindings
  implicit none
  include 'shmem.fh'
  integer, external :: shmem_my_pe, shmem_n_pes, my_pe, num_pes
  integer :: me, n, right, left
  integer, save :: psync(SHMEM_SYNC_SIZE) = SHMEM_SYNC_VALUE
  character(len=16) :: misuse

  call start_pes(0)
  me = shmem_my_pe()
  n = shmem_n_pes()
  right = mod(me + 1, n)
  left = mod(me + n - 1, n)
  call get_command_argument(1, misuse)
  if (misuse == 'pe') call shmem_integer_put(psync, psync, 1, n)
  call queries
  call transfers
  call atomics
  call locks
  call movement
  call reductions
  call heap
  call shmem_finalize
  if (me == 0) print '(a)', 'all is well'

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(len=*), intent(in) :: what
    if (holds) return
    print *, 'PE', me, 'wrong: ', what
    call shmem_global_exit(3)
  end subroutine

  subroutine queries
    character(len=SHMEM_MAX_NAME_LEN) :: name
    double precision, external :: shmemx_wtime
    double precision :: before
    integer :: major, minor
    before = shmemx_wtime()
    name = repeat('x', len(name))
    call shmem_info_get_name(name)
    call shmem_info_get_version(major, minor)
    call check(name == SHMEM_VENDOR_STRING, 'the name')
    call check(major == SHMEM_MAJOR_VERSION .and. minor == SHMEM_MINOR_VERSION, 'the version')
    call check(my_pe() == me, 'my_pe')
    call check(num_pes() == n, 'num_pes')
    call check(shmem_pe_accessible(right), 'an accessible PE')
    call check(.not. shmem_pe_accessible(n), 'a PE out of range')
    call check(shmem_addr_accessible(psync, right), 'a saved variable')
    call check(shmem_ptr(psync, me) /= 0, 'a pointer')
    call shmem_udcflush
    call shmem_set_cache_line_inv(psync)
    call check(shmemx_wtime() > before, 'the clock')
  end subroutine

  subroutine transfers
    double precision :: doubles(6), fetched(3)
    complex :: numbers(2)
    integer :: words(5)
    common /shared/ doubles, numbers, words
    character(len=8), save :: text = '--------'
    logical, save :: flags(2) = .false.
    doubles = 0
    numbers = 0
    words = 0
    call shmem_barrier_all
    call shmem_double_iput(doubles, [me + 0.5d0, me + 1.5d0, me + 2.5d0], 2, 1, 3, right)
    call shmem_complex_put(numbers, [cmplx(me, 7)], 1, right)
    call shmem_character_put(text, 'abcdefgh', 3, right)
    call shmem_logical_put(flags, [.true.], 1, right)
    call shmem_put8(words, [me, 1, 2, 3], 1, right)
    call shmem_fence
    call shmem_put4_nbi(words(4), me, 1, right)
    call shmem_barrier_all
    call check(all(nint(2 * doubles) == [2 * left + 1, 0, 2 * left + 3, 0, 2 * left + 5, 0]), 'a strided put')
    call check(all(abs(numbers - [cmplx(left, 7), cmplx(0, 0)]) < 0.1), 'a complex put')
    call check(text == 'abc-----' .and. flags(1) .and. .not. flags(2), 'characters and logicals')
    call check(all(words == [left, 1, 0, left, 0]), 'puts by size')
    call shmem_iget64(fetched, doubles, 1, 2, 3, right)
    call check(all(nint(2 * fetched) == 2 * me + [1, 3, 5]), 'a strided get')
    call shmem_getmem_nbi(fetched, doubles(3), 8, right)
    call shmem_quiet
    call check(nint(2 * fetched(1)) == 2 * me + 3, 'a get')
  end subroutine

  subroutine atomics
    integer(4), external :: shmem_int4_finc, shmem_int4_fetch, shmem_swap
    integer(8), external :: shmem_int8_fadd, shmem_int8_cswap
    real(8), external :: shmem_real8_swap
    real(4), external :: shmem_real4_fetch
    integer(4), save :: count = 0, plain = 5
    integer(8), save :: wide = 2_8**40
    real(8), save :: double = 1
    real(4), save :: single = 0
    call check(shmem_int4_finc(count, 0) < 3 * n, 'finc')
    call shmem_int4_inc(count, 0)
    call shmem_int4_add(count, 1, 0)
    if (me == 0) call shmem_int4_wait_until(count, SHMEM_CMP_EQ, 3 * n)
    call check(shmem_int8_cswap(wide, 2_8**40, 2_8**41, right) == 2_8**40, 'cswap')
    call check(shmem_int8_fadd(wide, -2_8**42, right) == 2_8**41, 'fadd')
    call shmem_int8_wait_until(wide, SHMEM_CMP_LT, 0_8)
    call check(shmem_swap(plain, 6, right) == 5, 'swap')
    call shmem_wait(plain, 5)
    call check(nint(shmem_real8_swap(double, 2d0, right)) == 1, 'a real swap')
    call shmem_real4_set(single, 4.0, right)
    call shmem_barrier_all
    call check(nint(shmem_real4_fetch(single, left)) == 4, 'a real set')
    call check(shmem_int4_fetch(count, 0) == 3 * n, 'the count')
  end subroutine

  ! The lock is a default integer between two others, which it must leave alone.
  subroutine locks
    integer, external :: shmem_test_lock
    integer, save :: words(3) = [-1, 0, -1], total = 0
    integer :: i, seen
    do i = 1, 20
      call shmem_set_lock(words(2))
      call shmem_integer_get(seen, total, 1, 0)
      call shmem_put32(total, seen + 1, 1, 0)
      call shmem_clear_lock(words(2))
    end do
    call shmem_barrier_all
    if (me == 0) call check(shmem_test_lock(words(2)) == 0, 'a free lock')
    call shmem_barrier_all
    if (me /= 0) call check(shmem_test_lock(words(2)) == 1, 'a taken lock')
    call shmem_barrier_all
    if (me == 0) call shmem_clear_lock(words(2))
    call check(words(1) == -1 .and. words(3) == -1 .and. (me /= 0 .or. total == 20 * n), 'the lock')
  end subroutine

  subroutine movement
    integer, parameter :: most = 16
    integer, save :: source(2 * most), dest(2 * most)
    integer :: i
    source = [(100 * me + i, i = 1, 2 * most)]
    dest = 0
    call shmem_barrier(0, 0, n, psync)
    call shmem_broadcast8(dest, source, 1, n - 1, 0, 0, n, psync)
    call check(me == n - 1 .or. all(dest(:3) == [100 * n - 99, 100 * n - 98, 0]), 'broadcast')
    call shmem_barrier_all
    call shmem_fcollect4(dest, source, 1, 0, 0, n, psync)
    call check(all(dest(:n) == [(100 * i + 1, i = 0, n - 1)]), 'fcollect')
    call shmem_barrier_all
    call shmem_collect32(dest, source, min(me, 1), 0, 0, n, psync)
    call check(all(dest(:n - 1) == [(100 * i + 1, i = 1, n - 1)]), 'collect')
    call shmem_barrier_all
    call shmem_alltoall32(dest, source, 1, 0, 0, n, psync)
    call check(all(dest(:n) == [(100 * i + me + 1, i = 0, n - 1)]), 'alltoall')
    call shmem_barrier_all
    call shmem_alltoalls32(dest, source, 2, 1, 1, 0, 0, n, psync)
    call check(all(dest(1:2 * n:2) == [(100 * i + me + 1, i = 0, n - 1)]), 'alltoalls')
  end subroutine

  subroutine reductions
    ! Too small to change a sum of C's long doubles on x86-64.
    real(16), parameter :: tiny_term = 2.0_16**(-100)
    real(16), save :: quad(2), quads(2), work(SHMEM_REDUCE_MIN_WRKDATA_SIZE)
    complex(8), save :: number, numbers
    integer(2), save :: short, shorts
    quad = [1 + tiny_term * me, -2.0_16]
    number = cmplx(me, 1, 8)
    short = int(2**me, 2)
    call shmem_real16_sum_to_all(quads, quad, 2, 0, 0, n, work, psync)
    call check(nint((quads(1) - n) / tiny_term) == n * (n - 1) / 2, 'a quadruple sum')
    call shmem_barrier_all
    call shmem_real16_max_to_all(quads, quad, 2, 0, 0, n, work, psync)
    call check(nint((quads(1) - 1) / tiny_term) == n - 1, 'a quadruple maximum')
    call shmem_barrier_all
    call shmem_real16_prod_to_all(quads, quad, 2, 0, 0, n, work, psync)
    call check(nint(quads(2)) == (-2)**n, 'a quadruple product')
    call shmem_barrier_all
    call shmem_comp8_sum_to_all(numbers, number, 1, 0, 0, n, work, psync)
    call check(abs(numbers - cmplx(n * (n - 1) / 2, n, 8)) < 0.1, 'a complex sum')
    call shmem_barrier_all
    call shmem_int2_or_to_all(shorts, short, 1, 0, 0, n, work, psync)
    call check(shorts == 2**n - 1, 'an or')
  end subroutine

  subroutine heap
    integer :: block(*), code, i
    pointer (address, block)
    call shpalloc(address, 0, code, 0)
    call check(code == -1, 'a bad length')
    call shpalloc(address, 100, code, 1)
    call check(code == 0, 'shpalloc')
    call shmem_integer_put(block, [(me + i, i = 1, 100)], 100, right)
    call shpclmove(address, 100000, code, 1)
    call check((code == 0 .or. code == 1) .and. all(block(:100) == [(left + i, i = 1, 100)]), 'shpclmove')
    call shmem_barrier_all
    call shmem_put32(block(100000), me, 1, right)
    call shmem_barrier_all
    call check(block(100000) == left, 'the longer block')
    call shpdeallc(address, code, 1)
    call check(code == 0, 'shpdeallc')
  end subroutine

end program
