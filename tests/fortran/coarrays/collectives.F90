! The collective subroutines.
module collectives
  use, intrinsic :: iso_fortran_env
  use checks
  implicit none
  type :: matrix
    integer(int64) :: cells(2, 2)
  end type
  type :: two_integers
    integer :: first, second
  end type
  type :: two_reals
    real(real64) :: first, second
  end type
  type :: located
    real(real64) :: value
    integer :: image
  end type
  type :: parcel
    integer :: tag
    real, allocatable :: values(:)
  end type
contains
  subroutine built_in_operations()
    integer :: table(4, 5), total, status, i
    integer(int8) :: tiny
    real(real64), allocatable :: long(:)
    complex :: pair
    character(3) :: words(2)
    character(40) :: message
    total = images*(images + 1)/2
    table = me
    call co_sum(table(2:4:2, 2:), stat=status, errmsg=message)
    call check(status == 0 .and. all(table(2:4:2, 2:) == total) .and. count(table == me) >= 12, 'a strided sum')
    long = [(real(i + me, real64), i=1, 100000)]
    call co_max(long, result_image=images)
    if (me == images) call check(all(nint(long) == [(i + images, i=1, 100000)]), 'a maximum on one image')
    tiny = int(-me, int8)
    pair = cmplx(me, 1)
    call co_min(tiny)
    call co_sum(pair)
    call check(tiny == -images .and. nint(pair%re) == total .and. nint(pair%im) == images, 'other types')
    words = ['a'//achar(96 + me)//'z', achar(110 - me)//'aa']
    call co_max(words, stat=status, errmsg=message)
    call check(all(words == ['a'//achar(96 + images)//'z', 'maa']), 'the greatest strings')
    call co_sum(table(1:0, :))
    call co_sum(total, result_image=images + 1, stat=status)
    call check(status > 0, 'a result image that does not exist')
  end subroutine

  subroutine broadcasts()
    type(parcel) :: box
    integer :: row(9)
    character(5) :: word
    row = me
    word = repeat(achar(96 + me), 5)
    box%tag = me
    allocate (box%values(300), source=real(me))
    call co_broadcast(row(::2), images)
    call co_broadcast(word, 1)
    call co_broadcast(box, images)
    call check(all(row(::2) == images) .and. all(row(2::2) == me) .and. word == 'aaaaa', 'broadcasts')
    call check(box%tag == images .and. all(nint(box%values) == images), 'a broadcast of components')
  end subroutine

  subroutine own_operations()
    type(matrix) :: product, expected
    type(two_integers) :: integers
    type(two_reals) :: reals
    type(located) :: best
    real(real128) :: quad
    real(selected_real_kind(18)) :: extended
    real :: singles(3)
    character(4) :: word
    logical :: all_are_first
    integer :: total, i
    total = images*(images + 1)/2
    product = factor(me)
    expected = factor(1)
    do i = 2, images
      expected = multiply(expected, factor(i))
    end do
    call co_reduce(product, multiply)
    call check(all(product%cells == expected%cells), 'an operation that does not commute')
    integers = two_integers(me, 1)
    reals = two_reals(me, 1)
    best = located(-abs(me - 2), me)
    call co_reduce(integers, add_integers)
    call co_reduce(reals, add_reals)
    call co_reduce(best, better)
    call check(integers%first == total .and. integers%second == images, 'a short record of integers')
    call check(nint(reals%first) == total .and. nint(reals%second) == images, 'a short record of reals')
    call check(best%image == min(2, images), 'a short record of both')
    quad = me
    extended = me
    singles = me
    word = achar(96 + me)
    all_are_first = me == 1
    call co_reduce(quad, add_quads)
    call co_reduce(extended, add_extended)
    call co_reduce(singles, add_values, result_image=1)
    call co_reduce(word, later)
    call co_reduce(all_are_first, both)
    call check(nint(quad) == total .and. nint(extended) == total, 'wide reals')
    call check(me > 1 .or. all(nint(singles) == total), 'operands by value')
    call check(word == achar(96 + images) .and. (all_are_first .eqv. images == 1), 'strings and logicals')
  end subroutine

  pure type(matrix) function factor(image)
    integer, intent(in) :: image
    factor%cells = reshape([image, 1, 1, 0], [2, 2])
  end function

  pure type(matrix) function multiply(a, b)
    type(matrix), intent(in) :: a, b
    multiply%cells = matmul(a%cells, b%cells)
  end function

  pure type(two_integers) function add_integers(a, b)
    type(two_integers), intent(in) :: a, b
    add_integers = two_integers(a%first + b%first, a%second + b%second)
  end function

  pure type(two_reals) function add_reals(a, b)
    type(two_reals), intent(in) :: a, b
    add_reals = two_reals(a%first + b%first, a%second + b%second)
  end function

  pure type(located) function better(a, b)
    type(located), intent(in) :: a, b
    better = a
    if (b%value > a%value) better = b
  end function

  pure real(real128) function add_quads(a, b)
    real(real128), intent(in) :: a, b
    add_quads = a + b
  end function

  pure real(selected_real_kind(18)) function add_extended(a, b)
    real(selected_real_kind(18)), intent(in) :: a, b
    add_extended = a + b
  end function

  pure real function add_values(a, b)
    real, value :: a, b
    add_values = a + b
  end function

  pure character(4) function later(a, b)
    character(4), intent(in) :: a, b
    later = max(a, b)
  end function

  pure logical function both(a, b)
    logical, intent(in) :: a, b
    both = a .and. b
  end function
end module
