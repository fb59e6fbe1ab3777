! The cases of coarrays.c, as Fortran statements. It is linked with with_mpi.h, which times them.
module cases
  use, intrinsic :: iso_c_binding
  implicit none

  interface
    subroutine start() bind(c)
    end subroutine
    real(c_double) function now() bind(c)
      import
    end function
    subroutine check(holds, what) bind(c)
      import
      integer(c_int), value :: holds
      character(kind=c_char) :: what(*)
    end subroutine
    subroutine measure(name, run, argument) bind(c)
      import
      character(kind=c_char) :: name(*)
      type(c_funptr), value :: run
      integer(c_size_t), value :: argument
    end subroutine
  end interface

  character(*), parameter :: names(4) = [character(8) :: '8x8', '64x64', '1x1024', '16x16x16']
  integer, parameter :: rows(4) = [8, 64, 1, 16], columns(4) = [8, 64, 1024, 16], cube = 4
  real(c_double), allocatable :: shared2(:, :)[:], shared3(:, :, :)[:]
  real(c_double) :: private2(1024, 1024), private3(100, 100, 100)

contains

  ! Times the case if the command line names it, or names none.
  subroutine run_case(name, run, argument)
    character(*), intent(in) :: name
    type(c_funptr), value :: run
    integer, intent(in) :: argument
    character(64) :: word
    logical :: wanted
    integer :: i
    wanted = command_argument_count() == 0
    do i = 1, command_argument_count()
      call get_command_argument(i, word)
      wanted = wanted .or. word == name
    end do
    if (wanted) call measure(name // c_null_char, run, int(argument, c_size_t))
  end subroutine

  ! Section number s is put if the argument is 2 s, and got if it is 2 s + 1.
  real(c_double) function time_section(n, argument) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: argument
    integer(c_long) :: i
    integer :: s, r, c, far
    logical :: gets, arrived
    s = int(argument / 2); gets = mod(argument, 2_c_size_t) == 1
    r = rows(s); c = columns(s); far = num_images()
    shared2(:r, :c) = merge(1, 0, gets); shared3(:16, :16, :16) = merge(1, 0, gets)
    private2(:r, :c) = merge(0, 1, gets); private3(:16, :16, :16) = merge(0, 1, gets)
    sync all
    took = now()
    do i = 1, merge(n, 0_c_long, this_image() == 1)
      if (gets .and. s == cube) private3(1:r, 1:c, 1:c) = shared3(1:r, 1:c, 1:c)[far]
      if (gets .and. s /= cube) private2(1:r, 1:c) = shared2(1:r, 1:c)[far]
      if (gets) cycle
      if (s == cube) shared3(1:r, 1:c, 1:c)[far] = private3(1:r, 1:c, 1:c)
      if (s /= cube) shared2(1:r, 1:c)[far] = private2(1:r, 1:c)
      sync memory
    end do
    took = now() - took
    sync all
    arrived = all(shared2(:r, :c) == private2(:r, :c))
    if (s == cube) arrived = all(shared3(:r, :c, :c) == private3(:r, :c, :c))
    if (this_image() == merge(1, far, gets)) call check(merge(1, 0, arrived), 'section' // c_null_char)
  end function

  real(c_double) function time_sync_images(n, unused) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: unused
    integer(c_long) :: i
    integer :: partner
    partner = num_images() + 1 - this_image()
    sync all
    took = now()
    do i = 1, n
      sync images (partner)
    end do
    took = now() - took
  end function

  real(c_double) function time_co_sum(n, count) bind(c) result(took)
    integer(c_long), value :: n
    integer(c_size_t), value :: count
    integer(c_long) :: i
    real(c_double), allocatable :: values(:)
    allocate (values(count), source=0d0)
    sync all
    took = now()
    do i = 1, n
      values(1) = 1; values(count) = 1
      call co_sum(values)
    end do
    took = now() - took
    call check(merge(1, 0, values(1) == num_images() .and. values(count) == num_images()), 'co_sum' // c_null_char)
  end function
end module

program coarrays
  use cases
  implicit none
  integer :: s
  call start()
  allocate (shared2(1024, 1024)[*], shared3(100, 100, 100)[*])
  do s = 1, size(names)
    call run_case('put-' // trim(names(s)), c_funloc(time_section), 2 * s)
    call run_case('get-' // trim(names(s)), c_funloc(time_section), 2 * s + 1)
  end do
  call run_case('sync-images', c_funloc(time_sync_images), 0)
  call run_case('co-sum-1', c_funloc(time_co_sum), 1)
  call run_case('co-sum-1024', c_funloc(time_co_sum), 1024)
  call run_case('co-sum-131072', c_funloc(time_co_sum), 131072)
end program
