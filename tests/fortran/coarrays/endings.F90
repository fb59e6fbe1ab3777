! Images that stop early, and statements that end the job.
module endings
  use, intrinsic :: iso_fortran_env
  use checks
  implicit none
  type :: point
    real :: x, y
  end type
  type :: window
    integer, pointer :: view(:) => null()
  end type
contains
  ! The image `leaver` stops, and all others notice and go on.
  subroutine survive(leaver)
    integer, intent(in) :: leaver
    type(window), save :: lookout[*]
    integer, save :: quartet(4)[*]
    type(event_type), save :: never[*]
    type(lock_type), save :: guard[*]
    integer, save :: told[*] = 0
    integer, target, save :: memory(3)
    integer, allocatable :: late(:)[:]
    character(60) :: message
    integer :: status, got(2)
    quartet = me
    memory = me
    lookout%view => memory
    if (me == leaver) lock (guard[1])
    sync all
    if (me == leaver) stop
    lock (guard[1], stat=status)
    if (status == 0) unlock (guard[1])
    if (status == stat_stopped_image) call atomic_add(told[leaver], 1)
    sync all (stat=status, errmsg=message)
    call check(status == stat_stopped_image .and. index(message, 'has stopped') > 0, 'sync all')
    call check(image_status(leaver) == stat_stopped_image .and. image_status(me) == 0, 'image_status')
    call check(any(stopped_images() == leaver) .and. size(failed_images()) == 0, 'stopped_images')
    got = lookout[leaver]%view(1:3:2)
    call check(quartet(4)[leaver] == leaver .and. all(got == leaver), 'the data of a stopped image')
    sync all (stat=status)
    call check(status == stat_stopped_image, 'a second sync all')
    call co_sum(got, stat=status)
    call check(status == stat_stopped_image, 'a collective')
    allocate (late(1)[*], stat=status)
    call check(status == stat_stopped_image, 'allocate')
    sync images (leaver, stat=status)
    call check(status == stat_stopped_image, 'sync images')
    if (me == merge(2, 1, leaver == 1)) then
      event wait (never, stat=status)
      call check(status == stat_stopped_image .and. size(stopped_images()) == images - 1, 'an event that nobody posts')
      call check(told[leaver] == 1, 'one image hears of the lock that a stopped one holds')
      print '(a)', 'passed'
    end if
    stop
  end subroutine

  ! Every image leaves a line in the buffer of a file of its own. Then the last one ends in some way.
  subroutine end_with(how, folder)
    character(*), intent(in) :: how, folder
    character(8) :: name
    integer :: unit, flag = 0
    write (name, '(i0)') me
    open (newunit=unit, file=folder//'/'//trim(name))
    write (unit, '(a)') 'written'
    sync all
    if (me == images .and. how == 'error-stop') error stop 7
    if (me == images .and. how == 'error-stop-text') error stop 'no luck'
    if (me == images .and. how == 'fail-image') fail image
    if (me == images .and. how == 'stop') stop 5
    if (how == 'stop') stop
    if (me == 1) call compute_until_set(flag)
    sync all
  end subroutine

  subroutine misuse(what)
    character(*), intent(in) :: what
    type(window), save :: lookout[*]
    integer, save :: quartet(4)[*]
    type(point), save :: points(4)[*]
    character(5), save :: word[*]
    type(lock_type), save :: guard[*]
    real(real128) :: quad
    real :: reals(4)
    integer :: got
    got = 5
    reals = 0
    quad = 0
    if (me == 2 .and. what == 'stopped') stop
    if (what == 'wide-sum') call co_sum(quad)
    if (what == 'component-sum') call co_sum(points%y)
    if (what == 'mismatch') call co_sum(reals(:me))
    if (me == 1) then
      if (what == 'no-image') quartet(1)[images + 1] = 1
      if (what == 'no-memory') got = lookout[2]%view(1)
      if (what == 'unlock') unlock (guard)
#if __GNUC__ < 15
      if (what == 'bounds') quartet(got)[2] = 1
      if (what == 'component-section') reals = points(:)[2]%y
      if (what == 'substring') word[2](2:4) = 'xyz'
#endif
    end if
    sync all
  end subroutine
end module
