! Synchronisation, atomics and teams.
module control
  use, intrinsic :: iso_fortran_env
  use checks
  implicit none
contains
  subroutine pairs()
    integer, save :: baton[*]
    character(60) :: message
    integer :: round, status
    do round = 1, 20
      if (me > 1) sync images (me - 1)
      if (me > 1) call check(baton == round*(me - 1), 'a put before sync images')
      if (me < images) baton[me + 1] = round*me
      if (me < images) sync images (me + 1)
      if (me == 1) sync images (*)
      if (me > 1) sync images (1)
      sync all
    end do
    sync images (images + 1, stat=status, errmsg=message)
    call check(status > 0 .and. index(message, 'does not exist') > 0, 'an image that does not exist')
    sync images ([me, me], stat=status, errmsg=message)
    call check(status > 0 .and. index(message, 'repeated') > 0, 'an image that is repeated')
    sync memory (stat=status)
    call check(status == 0, 'sync memory')
    ! The images need not agree on stat=.
    if (me == 1) sync all (stat=status)
    if (me > 1) sync all
  end subroutine

  subroutine events()
    type(event_type), allocatable :: ready(:)[:]
    integer, save :: parcel(2)[*]
    integer :: round, count, got
    allocate (ready(3)[*])
    do round = 1, 30
      ! A post also completes what has gone to a third image.
      parcel(1)[next] = round
      parcel(2)[previous] = round
      event post (ready(1)[next])
      event wait (ready(1))
      got = parcel(2)[modulo(previous - 2, images) + 1]
      call check(parcel(1) == round .and. got == round, 'puts before an event')
      sync all
    end do
    event post (ready(3)[1])
    event post (ready(3)[1])
    sync all
    if (me == 1) then
      event wait (ready(3), until_count=2*images - 1)
      call event_query(ready(3), count)
      call check(count == 1, 'the posts that are left')
    end if
  end subroutine

  subroutine locks()
    type(lock_type), save :: guards(2)[*]
    integer, save :: locked[*] = 0, in_turn[*] = 0
    character(60) :: message
    integer :: round, status, old
    logical :: is_taken
    do round = 1, 20
      lock (guards(2)[images])
      old = locked[1]
      locked[1] = old + 1
      unlock (guards(2)[images])
      critical
        old = in_turn[images]
        in_turn[images] = old + 1
      end critical
    end do
    if (me == 1) lock (guards(1)[images])
    sync all
    call check(locked[1] == 20*images .and. in_turn[images] == 20*images, 'mutual exclusion')
    lock (guards(1)[images], acquired_lock=is_taken, stat=status)
    call check(.not. is_taken .and. status == merge(stat_locked, 0, me == 1), 'a lock that is held')
    if (me > 1) unlock (guards(1)[images], stat=status)
    if (me > 1) call check(status == stat_locked_other_image, 'the lock of another image')
    sync all
    if (me == 1) then
      unlock (guards(1)[images])
      unlock (guards(1)[images], stat=status, errmsg=message)
      call check(status == stat_unlocked .and. index(message, 'not locked') > 0, 'a lock that is free')
    end if
  end subroutine

  subroutine atomics()
    integer(atomic_int_kind), save :: words(4)[*] = 0
    logical(atomic_logical_kind), save :: flag[*] = .false.
    integer :: old, winners, round
    logical :: is_set
    do round = 1, 50
      call atomic_add(words(1)[1], me)
    end do
    call atomic_or(words(2)[images], 2**me)
    call atomic_cas(words(3)[1], old, 0, me)
    winners = merge(1, 0, old == 0)
    call co_sum(winners)
    call atomic_define(words(4)[next], 12)
    call atomic_fetch_xor(words(4)[next], 6, old)
    call check(old == 12 .and. winners == 1, 'atomics that fetch')
    call atomic_fetch_and(words(4)[next], 3, old)
    call atomic_define(flag[next], .true.)
    is_set = .false.
    do while (.not. is_set)
      call atomic_ref(is_set, flag)
    end do
    sync all
    call atomic_ref(old, words(1)[1])
    call check(old == 25*images*(images + 1) .and. words(4) == 2, 'atomic sums')
    call check(words(2)[images] == 2**(images + 1) - 2, 'atomic bits')
  end subroutine

  ! gfortran 16 cannot link a saved coarray beside change team.
  subroutine teams(label)
    integer :: label[*]
    type(team_type) :: halves, alone
    integer, allocatable :: inner(:)[:]
    integer :: number, total, round, i
    number = 2 - mod(me, 2)
    label = me
    do round = 1, 3
      form team (number, halves)
      change team (halves)
        call check(team_number() == number .and. this_image() == (me + 1)/2, 'the place in a team')
        call check(num_images() == (images + 2 - number)/2 .and. label[1] == number, 'the images of a team')
        total = me
        call co_sum(total)
        call check(total == sum([(i, i=number, images, 2)]), 'a collective in a team')
        allocate (inner(number)[*], source=me)
        call check(inner(number)[1] == number, 'a coarray of a team')
        sync images (*)
        form team (this_image(), alone)
        change team (alone)
          call check(num_images() == 1 .and. label[1] == me, 'a team in a team')
          sync team (halves)
        end team
      end team
      call check(.not. allocated(inner) .and. team_number() == -1 .and. this_image() == me, 'the end of a team')
    end do
    sync team (halves)
    ! Teams that differ only in their numbers.
    do round = 1, 3
      form team (10*round - number, alone)
      change team (alone)
        total = 1
        call co_sum(total)
        call check(team_number() == 10*round - number .and. total == (images + 2 - number)/2, 'a team with a new number')
      end team
    end do
#if __GNUC__ >= 16
    form team (1, halves, new_index=images + 1 - me)
    change team (halves)
      alone = get_team(initial_team)
      call check(this_image() == images + 1 - me .and. this_image(alone) == me, 'new_index and get_team')
      call check(label[1] == images .and. label[1, team=alone] == 1, 'a team in a selector')
    end team
    form team (number, halves)
    change team (halves)
      call check(num_images(1) == (images + 1)/2 .and. label[1, team_number=1] == 1, 'a sibling team')
    end team
    form team (number, alone)
    change team (halves)
      i = label[1, team=alone, stat=total]
      call check(total > 0, 'a team that is like the current one, but does not enclose it')
    end team
    form team (1, halves, new_index=0, stat=total)
    call check(total > 0, 'an index that is out of range')
#endif
    sync all
  end subroutine

  subroutine teams_in_other_variables()
    type(team_type) :: outer(2), inner
    integer :: round, place, total
    do round = 1, 2
      place = merge(1, round, me == 1)
      form team (1, outer(place))
      change team (outer(place))
        form team (1, inner)
        total = 1
        call co_sum(total)
        call check(total == images, 'a team within one that only some images have formed anew')
      end team
    end do
  end subroutine

  subroutine seeds()
    real(real64) :: first, second, least, most
    logical :: is_repeatable, is_distinct
    integer :: choice
    do choice = 0, 3
      is_repeatable = btest(choice, 0)
      is_distinct = btest(choice, 1)
      call random_init(is_repeatable, is_distinct)
      call random_number(first)
      call random_init(is_repeatable, is_distinct)
      call random_number(second)
      least = first
      most = first
      call co_min(least)
      call co_max(most)
      call check(abs(first - second) > 0 .neqv. is_repeatable, 'a repeatable seed')
      call check(most > least .eqv. (is_distinct .and. images > 1), 'distinct seeds')
    end do
  end subroutine
end module
