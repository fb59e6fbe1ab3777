! Coarray statements, built with each runtime and timed by coarrays.c. Image 1 works on the last image, unless all take part.
! Each case has its own coarrays, as gfortran 16 fails on many references to those of a module.
module cases
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_funloc, c_funptr, c_int, c_long, c_null_char, c_size_t
  use, intrinsic :: iso_fortran_env
  implicit none

  interface
    subroutine start(image, images) bind(c)
      import
      integer(c_int), value :: image, images
    end subroutine
    real(c_double) function now() bind(c)
      import
    end function
    subroutine measure(name, run, argument) bind(c)
      import
      character(kind=c_char) :: name(*)
      type(c_funptr), value :: run
      integer(c_size_t), value :: argument
    end subroutine
  end interface

  type :: box
    real(c_double), allocatable :: values(:)
  end type

  integer, parameter :: most = 131072, cube = 4
  character(*), parameter :: shapes(4) = [character(8) :: '8x8', '64x64', '1x1024', '16x16x16']
  integer, parameter :: rows(4) = [8, 64, 1, 16], columns(4) = [8, 64, 1024, 16]
  real(c_double) :: private1(most), private2(1024, 1024), private3(100, 100, 100)
  integer :: me, far
  ! Whether the case that is running gets, or else puts.
  logical :: gets

contains

  integer(c_long) function longest_of_images(time) bind(c)
    integer(c_long), value :: time
    integer(c_long) :: longest
    longest = time
    call co_max(longest)
    longest_of_images = longest
  end function

  subroutine barrier_all() bind(c)
    sync all
  end subroutine

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(a, i0, 2a)') 'image ', me, ': wrong result: ', what
    error stop
  end subroutine

  ! Times the case if the command line names it, or names none. With --list, it prints the name.
  subroutine run_case(family, run, argument, bytes)
    character(*), intent(in) :: family
    type(c_funptr), value :: run
    integer, intent(in) :: argument
    integer, intent(in), optional :: bytes
    character(64) :: name, word
    logical :: wanted
    integer :: i
    name = family
    if (present(bytes)) write (name, '(2a, i0)') family, '/', bytes
    wanted = command_argument_count() == 0
    do i = 1, command_argument_count()
      call get_command_argument(i, word)
      if (word == '--list') print '(a)', trim(name)
      wanted = wanted .or. word == name
    end do
    if (wanted) call measure(trim(name)//c_null_char, run, int(argument, c_size_t))
  end subroutine

  integer(c_long) function if_first(n)
    integer(c_long), intent(in) :: n
    if_first = merge(n, 0_c_long, me == 1)
  end function

  ! Whether this image has received the data of a transfer.
  logical function receives()
    receives = me == merge(1, far, gets)
  end function

  ! Elements one by one. A stream of puts is completed once, at its end.
  real(c_double) function time_scalars(n, in_component) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: in_component
    integer(c_long) :: i
    integer :: k
    real(c_double) :: value, total
    real(c_double), save :: shared1(most)[*]
    type(box), save :: record[*]
    if (.not. allocated(record%values)) allocate (record%values(most))
    shared1(:64) = merge(1, 0, gets); record%values(:64) = merge(1, 0, gets); value = 0; total = 0
    sync all
    took = now()
    do i = 1, if_first(n)
      k = int(iand(i, 63_c_long)) + 1
      if (in_component == 0) then
        if (gets) value = shared1(k)[far]
        if (.not. gets) shared1(k)[far] = 1d0
      else
        if (gets) value = record[far]%values(k)
        if (.not. gets) record[far]%values(k) = 1d0
      end if
      total = total + value
    end do
    sync memory
    took = now() - took
    sync all
    if (receives()) call check(merge(total == n, shared1(2) + record%values(2) == 1, gets), 'scalars')
  end function

  ! Here and below, each transfer is a segment of its own. A negative count is that of a component.
  real(c_double) function time_block(n, signed_count) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: signed_count
    integer(c_long) :: i
    integer :: count
    real(c_double), save :: shared1(most)[*]
    type(box), save :: record[*]
    if (.not. allocated(record%values)) allocate (record%values(most))
    count = int(abs(signed_count))
    shared1(:count) = merge(1, 0, gets); record%values(:count) = merge(1, 0, gets); private1(:count) = merge(0, 1, gets)
    sync all
    took = now()
    do i = 1, if_first(n)
      if (signed_count > 0) then
        if (gets) private1(1:count) = shared1(1:count)[far]
        if (.not. gets) shared1(1:count)[far] = private1(1:count)
      else
        if (gets) private1(1:count) = record[far]%values(1:count)
        if (.not. gets) record[far]%values(1:count) = private1(1:count)
      end if
      sync memory
    end do
    took = now() - took
    sync all
    if (receives()) call check(all(merge(shared1(:count), record%values(:count), signed_count > 0) == private1(:count)), 'block')
  end function

  real(c_double) function time_section(n, s) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: s
    integer(c_long) :: i
    integer :: r, c
    real(c_double), save :: shared2(1024, 1024)[*], shared3(100, 100, 100)[*]
    r = rows(s); c = columns(s)
    shared2(:r, :c) = merge(1, 0, gets); shared3(:16, :16, :16) = merge(1, 0, gets)
    private2(:r, :c) = merge(0, 1, gets); private3(:16, :16, :16) = merge(0, 1, gets)
    sync all
    took = now()
    do i = 1, if_first(n)
      if (s == cube) then
        if (gets) private3(1:r, 1:c, 1:c) = shared3(1:r, 1:c, 1:c)[far]
        if (.not. gets) shared3(1:r, 1:c, 1:c)[far] = private3(1:r, 1:c, 1:c)
      else
        if (gets) private2(1:r, 1:c) = shared2(1:r, 1:c)[far]
        if (.not. gets) shared2(1:r, 1:c)[far] = private2(1:r, 1:c)
      end if
      sync memory
    end do
    took = now() - took
    sync all
    if (receives() .and. s == cube) call check(all(shared3(:r, :c, :c) == private3(:r, :c, :c)), 'section')
    if (receives() .and. s /= cube) call check(all(shared2(:r, :c) == private2(:r, :c)), 'section')
  end function

  real(c_double) function time_sync(n, in_pairs) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: in_pairs
    integer(c_long) :: i
    sync all
    took = now()
    do i = 1, n
      if (in_pairs == 0) sync all
      if (in_pairs /= 0) sync images (far + 1 - me)
    end do
    took = now() - took
  end function

  ! A round trip, in which each post announces a value.
  real(c_double) function time_events(n, unused) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: unused
    integer(c_long) :: i
    real(c_double), save :: shared1(1)[*]
    type(event_type), save :: ball[*]
    sync all
    took = now()
    do i = 1, merge(n, 0_c_long, me == 1 .or. me == far)
      if (me == far) event wait (ball)
      shared1(1)[far + 1 - me] = real(i, c_double)
      event post (ball[far + 1 - me])
      if (me == 1) event wait (ball)
    end do
    took = now() - took
    if (me == 1) call check(shared1(1) == n, 'events')
  end function

  ! Image 1 counts on the last image, under a lock or with an atomic.
  real(c_double) function time_counter(n, locks) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: locks
    integer(c_long) :: i
    integer :: old
    integer(atomic_int_kind), save :: counter[*]
    type(lock_type), save :: guard[*]
    counter = 0
    sync all
    took = now()
    do i = 1, if_first(n)
      if (locks == 0) then
        call atomic_fetch_add(counter[far], 1, old)
      else
        lock (guard[far])
        counter[far] = int(i)
        unlock (guard[far])
      end if
    end do
    took = now() - took
    sync all
    if (me == far) call check(counter == n, 'counter')
  end function

  ! Only the ends are set and checked each time; the zeros between them stay zeros. A negative count is broadcast.
  real(c_double) function time_collective(n, signed_count) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: signed_count
    integer(c_long) :: i
    real(c_double), allocatable :: values(:)
    allocate (values(abs(signed_count)), source=0d0)
    sync all
    took = now()
    do i = 1, n
      values(1) = me; values(size(values)) = me
      if (signed_count > 0) call co_sum(values)
      if (signed_count < 0) call co_broadcast(values, 1)
    end do
    sync all
    took = now() - took
    call check(all(values([1, size(values)]) == merge(far*(far + 1)/2, 1, signed_count > 0)), 'collective')
  end function

  real(c_double) function time_allocation(n, unused) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: unused
    integer(c_long) :: i
    real(c_double), allocatable :: fresh(:)[:]
    sync all
    took = now()
    do i = 1, n
      allocate (fresh(1024)[*])
      fresh(1) = 1
      deallocate (fresh)
    end do
    took = now() - took
  end function
end module

program coarrays
  use cases
  implicit none
  character(3) :: verb
  integer :: direction, s
  me = this_image(); far = num_images()
  call start(me, far)
  do direction = 0, 1
    gets = direction == 1
    verb = merge('get', 'put', gets)
    call run_case(verb//'-scalar', c_funloc(time_scalars), 0)
    call run_case(verb, c_funloc(time_block), 1024, 8192)
    call run_case(verb, c_funloc(time_block), most, 8*most)
    do s = 1, size(shapes)
      call run_case(verb//'-'//trim(shapes(s)), c_funloc(time_section), s)
    end do
    call run_case(verb//'-component-scalar', c_funloc(time_scalars), 1)
    call run_case(verb//'-component', c_funloc(time_block), -1024, 8192)
  end do
  call run_case('sync-all', c_funloc(time_sync), 0)
  call run_case('sync-images', c_funloc(time_sync), 1)
  call run_case('event-round-trip', c_funloc(time_events), 0)
  call run_case('atomic-fetch-add', c_funloc(time_counter), 0)
  call run_case('lock', c_funloc(time_counter), 1)
  call run_case('co-sum', c_funloc(time_collective), 1, 8)
  call run_case('co-sum', c_funloc(time_collective), 1024, 8192)
  call run_case('co-sum', c_funloc(time_collective), most, 8*most)
  call run_case('co-broadcast', c_funloc(time_collective), -1024, 8192)
  call run_case('allocate', c_funloc(time_allocation), 0)
  sync all
end program
