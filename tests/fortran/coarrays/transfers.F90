! Coindexed references to arrays and records that have no allocatable components.
module transfers
  use, intrinsic :: iso_fortran_env
  use checks
  implicit none
  type :: particle
    integer :: id
    real(real64) :: place(3)
  end type
contains
  subroutine scalars()
    integer, save :: whole[*], row(100)[*], initialised(3)[*] = [7, 8, 9]
    complex, save :: pair[*]
    character(5), save :: word[*], words(3)[*]
    character(8) :: longer
    character(3) :: shorter
    complex :: own
    integer :: i, got
    call check(initialised(2)[next] == 8, 'an initial value')
    own = cmplx(me, -me)
    whole[next] = me
    pair[next] = own
    word[next] = 'ab'
    words(2)[next] = 'too long'
    ! An image sees its own puts in their order, with no synchronisation.
    do i = 1, 100
      row(i)[next] = -1
      row(i)[next] = i*me
    end do
    got = row(100)[next]
    call check(got == 100*me, 'a get after a put')
    sync all
    call check(whole == previous .and. all(row == [(i*previous, i=1, 100)]), 'scalar puts')
    own = pair[next]
    call check(nint(own%re) == me .and. nint(own%im) == -me, 'a complex scalar')
    call check(word == 'ab' .and. words(2) == 'too l', 'strings that are padded and cut')
    longer = words(2)[next]
    shorter = words(2)[next]
    call check(longer == 'too l' .and. shorter == 'too', 'strings that are got')
    sync all
  end subroutine

  ! Sections with seeded bounds and strides, compared with the same assignments on a private copy.
  subroutine sections()
    integer, parameter :: n = 12
    integer, allocatable :: cube(:, :, :)[:], model(:, :, :), got(:, :)
    integer :: values(n, n, n), first(3), last(3), step(3), extent(3), round, i
    integer(int64) :: state
    allocate (cube(-2:n - 3, n, 0:n - 1)[*], model(-2:n - 3, n, 0:n - 1))
    values = reshape([(i, i=1, n**3)], shape(values))
    cube = 0
    model = 0
    state = 1
    sync all
    do round = 1, 40
      do i = 1, 3
        first(i) = lbound(model, i) + draw(n)
        last(i) = lbound(model, i) + draw(n)
        step(i) = sign(1 + draw(3), last(i) - first(i))
        if (draw(20) == 0) step(i) = -step(i)
        extent(i) = max(0, (last(i) - first(i) + step(i))/step(i))
      end do
      if (mod(round, 4) == 0) then
        cube(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3))[next] = round
        model(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3)) = round
      else
        cube(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3))[next] = &
          values(:extent(1), :extent(2), :extent(3))
        model(first(1):last(1):step(1), first(2):last(2):step(2), first(3):last(3):step(3)) = &
          values(:extent(1), :extent(2), :extent(3))
      end if
      got = cube(first(1):last(1):step(1), first(2), :)[next]
      call check(all(shape(got) == [extent(1), n]), 'the shape of a result that is allocated')
      call check(all(got == model(first(1):last(1):step(1), first(2), :)), 'a strided get')
    end do
    sync all
    call check(all(cube == model), 'strided puts')
    sync all
  contains
    integer function draw(limit)
      integer, intent(in) :: limit
      state = modulo(48271*state, 2147483647_int64)
      draw = int(modulo(state, int(limit, int64)))
    end function
  end subroutine

  subroutine long_arrays()
    integer, parameter :: n = 300000
    real(real64), allocatable :: shared(:)[:], own(:), back(:)
    integer :: i
    allocate (shared(n)[*], own(n), back(n))
    do i = 1, n
      own(i) = i + me
    end do
    ! The short put goes in a batch and the long one by RMA, and neither may overtake the other.
    shared(5)[next] = -1d0
    shared(:)[next] = own
    shared(7)[next] = -2d0
    back(:) = shared(:)[next]
    own(7) = -2
    call check(all(nint(back) == nint(own)), 'a long get after puts')
    sync all
    call check(nint(shared(5)) == 5 + previous .and. nint(shared(n)) == n + previous, 'a long put')
  end subroutine

  subroutine vectors()
    integer, allocatable :: table(:, :)[:], picks(:)
    integer :: fixed(3), got(3, 2), i
    allocate (table(0:9, 4)[*])
    table = reshape([(100*me + i, i=0, 39)], [10, 4])
    fixed = [7, 0, 3]
    picks = [9, 2, 5]
    sync all
    got = table(fixed, 2:4:2)[next]
    call check(all(got == reshape(100*next + [17, 10, 13, 37, 30, 33], [3, 2])), 'a vector subscript')
    got(:, 1) = table(picks, 1)[next]
    call check(all(got(:, 1) == 100*next + picks), 'a vector of unknown length')
    sync all
    table(picks, 3)[next] = fixed
    sync all
    call check(all(table(picks, 3) == fixed), 'a put through a vector')
  end subroutine

  subroutine conversions()
    integer(int16), save :: short(3)[*]
    real(real32), save :: single(3)[*]
    complex(real64), save :: pairs(3)[*]
    real(real128), save :: quad(3)[*]
    logical(int8), save :: flags(2)[*]
    character(4, kind=selected_char_kind('ISO_10646')), save :: wide[*]
    character(6) :: narrow
    integer(int64) :: long(3)
    real(real64) :: double(3)
    logical :: truths(2)
    double = [1.5d0, -2.5d0, 3d0]
    truths = [.true., .false.]
    narrow = 'abc'
    short(:)[next] = double
    single(:)[next] = double
    pairs(:)[next] = double
    quad(:)[next] = double
    flags(:)[next] = truths
    wide[next] = narrow
    sync all
    call check(all(short == [1, -2, 3]) .and. all(nint(2*single) == [3, -5, 6]), 'puts of other types')
    call check(all(nint(2*pairs%re) == [3, -5, 6]) .and. all(nint(pairs%im) == 0), 'reals into complex numbers')
    call check(all(nint(2*quad) == [3, -5, 6]) .and. logical(flags(1) .and. .not. flags(2)), 'puts of other kinds')
    long = quad(:)[next]
    double = short(3:1:-1)[next]
    narrow = wide[next]
    call check(all(long == [1, -2, 3]) .and. all(nint(double) == [3, -2, 1]) .and. narrow == 'abc', 'gets that convert')
    sync all
  end subroutine

  subroutine copies()
    integer, save :: from(10)[*], to(10)[*]
    integer :: i
    from = [(100*me + i, i=1, 10)]
    to = 0
    sync all
    to(1:5)[next] = from(2:10:2)[previous]
    to(10)[next] = from(1)[previous]
    sync all
    i = 100*(modulo(previous - 2, images) + 1)
    call check(all(to(:5) == i + [2, 4, 6, 8, 10]) .and. to(10) == i + 1, 'a copy between two other images')
    from(2:10)[me] = from(1:9)
    call check(all(from(2:) == [(100*me + i, i=1, 9)]), 'an overlap on this image')
    sync all
    from(1:9)[next] = from(2:10)[next]
    sync all
    call check(all(from(:9) == [(100*me + i, i=1, 9)]), 'an overlap on another image')
  end subroutine

  subroutine records()
    type(particle), allocatable :: swarm(:)[:]
    type(particle) :: own(2)
    real(real64) :: place(3)
    integer :: i
    allocate (swarm(6)[*])
    do i = 1, 6
      swarm(i) = particle(10*me + i, [1d0, 2d0, 3d0]*me)
    end do
    sync all
    ! The second round runs the accessors of gfortran 15 and 16 on the caller.
    do i = 1, 2
      own = swarm(i:6:3)[next]
      place = swarm(i)[next]%place
      call check(all(own%id == 10*next + [i, i + 3]) .and. nint(place(3)) == 3*next, 'gets of records')
      swarm(3*i)[next] = particle(-i, 0)
    end do
    sync all
    call check(swarm(3)%id == -1 .and. swarm(6)%id == -2, 'puts of records')
  end subroutine

  subroutine allocation()
    integer, allocatable :: first(:)[:], second(:)[:], plane(:)[:, :]
    integer(int8), allocatable :: vast(:)[:]
    integer, allocatable :: got(:)
    character(80) :: message
    integer :: status, round
    do round = 1, 20
      allocate (first(round:2*round)[*], source=me*round)
      call check(first(2*round)[next] == next*round, 'the source of an allocation')
      call move_alloc(first, second)
      got = second(:)[next]
      call check(size(got) == round + 1 .and. all(got == next*round), 'a coarray that has moved')
    end do
    allocate (first(0)[*], plane(1)[2, 0:*])
    plane = me
    sync all
    call check(plane(1)[1, 0] == 1 .and. plane(1)[2 - mod(images, 2), (images - 1)/2] == images, 'two codimensions')
    allocate (vast(2_int64**55)[*], stat=status, errmsg=message)
    call check(status > 0 .and. .not. allocated(vast), 'an allocation that fails')
    deallocate (second, stat=status)
    call check(status == 0 .and. .not. allocated(second), 'deallocate')
  end subroutine
end module
