! Allocatable and pointer components.
module component_types
  implicit none
  type :: leaf
    integer, allocatable :: values(:)
  end type
  type :: tagged_leaf
    integer(1) :: marks(8) = 0
    integer, allocatable :: values(:), former(:), unused(:)
  end type
  type :: branch
    integer :: tag
    real, allocatable :: grid(:, :)
    integer, allocatable :: single
    type(leaf), allocatable :: leaves(:)
  end type
  type :: window
    integer, pointer :: view(:)
    integer, pointer :: single
  end type
  ! gfortran registers no token for this pointer.
  type :: counted_window
    integer :: count = 0
    integer, pointer :: view(:)
  end type
end module

! gfortran 15 cannot link such a reference in a module's procedure.
integer function count_allocated(tree, image)
  use component_types
  implicit none
  type(branch) :: tree[*]
  integer :: image
  count_allocated = count([allocated(tree[image]%grid), allocated(tree[image]%single)])
end function

module components
  use checks
  use component_types
  implicit none
  interface
    integer function count_allocated(tree, image)
      import
      type(branch) :: tree[*]
      integer :: image
    end function
  end interface
  integer, target :: global(10)
contains
  subroutine allocatable_components()
    type(branch), save :: tree[*]
    real, allocatable :: got(:, :)
    integer, allocatable :: values(:)
    integer :: i, single
    call check(count_allocated(tree, next) == 0, 'components that are not allocated')
    sync all
    allocate (tree%grid(0:me, 3), tree%single, tree%leaves(2))
    allocate (tree%leaves(2)%values(me + 1))
    tree%grid = me
    tree%single = me
    tree%leaves(2)%values = [(i, i=0, me)]
    sync all
    call check(count_allocated(tree, next) == 2, 'components that are allocated')
    got = tree[next]%grid
    values = tree[next]%leaves(2)%values
    single = tree[next]%single
    call check(all(shape(got) == [next + 1, 3]) .and. all(nint(got) == next), 'a component of another shape')
    call check(all(values == [(i, i=0, next)]) .and. single == next, 'nested and scalar components')
    sync all
    tree[next]%grid(1:, 2) = -1.0
    tree[next]%leaves(2)%values(1) = -me
    tree[next]%single = -me
    sync all
    call check(all(nint(tree%grid(1:, 2)) == -1) .and. nint(tree%grid(0, 2)) == me, 'a put into a component')
    call check(tree%leaves(2)%values(1) == -previous .and. tree%single == -previous, 'puts into nested components')
    ! Others must not go on using what they have learnt of the old block.
    deallocate (tree%grid, tree%single)
    allocate (tree%grid(5:9, 1), source=real(7*me))
    sync all
    call check(nint(tree[next]%grid(9, 1)) == 7*next .and. count_allocated(tree, next) == 1, 'a new allocation')
    sync all
  end subroutine

  ! The compiler allocates and frees these behind the library's back, or asks it for the wrong thing.
  subroutine components_that_move()
    type(leaf), allocatable :: box[:]
    type(leaf) :: copy
    integer, allocatable :: own(:)
    integer :: got
    allocate (box[*])
    if (me == 1) box%values = [1, 2, 3]
    sync all
    got = box[1]%values(3)
    call check(got == 3, 'a component that an assignment has allocated on one image')
    sync all
    box%values = [me, me]
    sync all
    copy = box[next]
    sync all
    box%values(2) = 0
    call check(all(copy%values == next), 'a copy of a whole record')
    call grow(box%values)
    sync all
    got = box[next]%values(3)
    call check(got == -next, 'a component that a procedure has reallocated')
    sync all
    deallocate (box%values)
    allocate (box%values(4), source=me)
    call move_alloc(box%values, own)
    call check(all(own == me), 'a component that has moved out')
    deallocate (own)
    ! It is freed at the end of the scope.
    allocate (box%values(4))
  contains
    subroutine grow(values)
      integer, allocatable, intent(inout) :: values(:)
      values = [values, -me]
    end subroutine
  end subroutine

  ! Whole records get components of their own, also of those that came from malloc.
  subroutine whole_records()
    type(leaf), save :: row(3)[*]
    type(leaf) :: copies(3), copy
    integer :: i, image
    allocate (row(1)%values(1), row(3)%values(3), source=me)
    call make(row(2)%values, 2)
    sync all
    do image = 1, images
      copy = row(2)[image]
      call check(size(copy%values) == 2 .and. all(copy%values == image), 'a record with a component from malloc')
      copy%values = 0
! gfortran 15 fails on this.
#if __GNUC__ != 15
      copies = row(:)[image]
      do i = 1, 3
        call check(size(copies(i)%values) == i .and. all(copies(i)%values == image), 'a section of records')
        copies(i)%values = 0
        deallocate (copies(i)%values)
      end do
#endif
      deallocate (copy%values)
    end do
    sync all
    call check(all([row(1)%values, row(2)%values, row(3)%values] == me), 'records of which others hold copies')
  end subroutine

  subroutine make(values, count)
    integer, allocatable, intent(out) :: values(:)
    integer, intent(in) :: count
    allocate (values(count), source=me)
  end subroutine

  ! Each statement names first a component in the heap, and then one outside it.
  subroutine components_that_change_place()
    type(tagged_leaf), save :: box[*]
    integer :: round, got, pair(2)
    do round = 1, 2
      if (round == 1) allocate (box%values(4), source=me)
      if (round == 2) call make(box%values, 4)
      sync all
      got = box[next]%values(1)
      pair = box[next]%values(2:4:2)
      box[next]%values(1) = -me
      box[next]%values(2:3) = pair + 1
      box[next]%marks(1) = int(round, 1)
      box[previous]%marks(2) = int(-round, 1)
      sync all
      call check(got == next .and. all(box%values == [-previous, me + 1, me + 1, me]), 'a component in either place')
      call check(all(box%marks(:2) == [round, -round]), 'bytes of one word, set by two images')
      deallocate (box%values)
    end do
  end subroutine

  ! Image 2 is held by a signal, so it can serve no request.
  subroutine neighbours_need_no_help()
    type(tagged_leaf), save :: box[*]
    integer, save :: process[*]
    integer :: got, pair(2), other
    character(40) :: file, word, state
    process = getpid()
    allocate (box%values(4), box%former(100000), source=me)
    deallocate (box%former)
    sync all
    if (me == 1) then
      other = process[2]
      call kill(other, 19)
      write (file, '(a, i0, a)') '/proc/', other, '/stat'
      state = ''
      do while (state /= 'T')
        open (10, file=file, action='read')
        read (10, *) got, word, state
        close (10)
      end do
      box[2]%values(1) = 7
      box[2]%values(3:4) = [8, 9]
      box[2]%marks(1) = 5_1
      got = box[2]%values(1)
      pair = box[2]%values(2:3)
      call kill(other, 18)
      call check(all([got, pair] == [7, 2, 8]), 'gets from a neighbour that is held')
    end if
    sync all
    if (me == 2) call check(all(box%values == [7, 2, 8, 9]) .and. box%marks(1) == 5, 'puts to a neighbour that is held')
  end subroutine

  ! The heap is too small for the blocks of all rounds.
  subroutine components_are_freed()
    integer :: round
    do round = 1, 40
      call use_a_component(mod(round, 2) == 0)
    end do
  contains
    subroutine use_a_component(deallocates)
      logical, intent(in) :: deallocates
      type(leaf), allocatable :: box[:]
      allocate (box[*])
      allocate (box%values(1000000))
      if (deallocates) deallocate (box%values)
    end subroutine
  end subroutine

  subroutine pointer_components()
    integer, parameter :: n = 400000
    type(window), allocatable :: box[:]
    integer, allocatable, target :: long(:), shared(:)[:]
    integer, allocatable :: back(:)
    integer, target :: stack(10), single
    integer :: i
    allocate (box[*], shared(10)[*], long(n), back(n))
    single = me
    box%single => single
    call exchange(stack)
    call exchange(global)
    call exchange(shared)
    call exchange(long(30:3:-3))
    i = box[next]%single
    call check(i == next, 'a scalar pointer')
    long = me
    box%view => long
    sync all
    back(:) = box[next]%view
    call check(all(back == next), 'a long get through a pointer')
    box[next]%view(:) = -back
    sync all
    call check(all(long == -me), 'a long put through a pointer')
  contains
    subroutine exchange(memory)
      integer, target :: memory(:)
      integer :: got(3), picks(3)
      memory = [(100*me + i, i=1, 10)]
      picks = [9, 1, 4]
      box%view => memory
      sync all
      got = box[next]%view(2:8:3)
      call check(all(got == 100*next + [2, 5, 8]), 'a strided get through a pointer')
      got = box[next]%view(picks)
      call check(all(got == 100*next + picks), 'a vector through a pointer')
      box[next]%view(1:5:2) = picks
      box[next]%view(10) = me
      got(1) = box[next]%view(3)
      call check(got(1) == 1, 'a get after a put through a pointer')
      sync all
      call check(all(memory(1:5:2) == picks) .and. memory(10) == previous, 'puts through a pointer')
    end subroutine
  end subroutine

  subroutine put_onto_its_source()
    type(counted_window), save :: box[*]
    integer, target, save :: memory(10)
    integer :: i
    memory = [(i, i=1, 10)]
    box%view => memory
    sync all
    box[me]%view(2:10) = memory(1:9)
    call check(all(memory == [1, (i, i=1, 9)]), 'a put through a pointer to its own source')
  end subroutine

  subroutine served_while_computing()
    type(counted_window), save :: box[*]
    integer, target, save :: memory(4)
    integer :: image, got(2), round
    memory = [me, 0, -me, 0]
    box%view => memory
    sync all
    if (me == 1) then
      do image = 2, images
        do round = 1, 2
          got = box[image]%view(1:3:2)
          call check(all(got == [image, -image]), 'a get from an image that computes')
        end do
        box[image]%view(2) = 1
      end do
    else
      call compute_until_set(memory(2))
    end if
    sync all
  end subroutine
end module
