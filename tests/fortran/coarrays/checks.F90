! What all cases share. Each image works on the next one round a ring.
! No coarray is a module variable, as gfortran 15 cannot link a module procedure's references to those.
module checks
  use, intrinsic :: iso_fortran_env, only: error_unit, int64
  implicit none
  integer :: me, images, next, previous
contains
  subroutine find_neighbours()
    me = this_image()
    images = num_images()
    next = modulo(me, images) + 1
    previous = modulo(me - 2, images) + 1
  end subroutine

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(a, i0, 2a)') 'image ', this_image(), ': wrong: ', what
    error stop 2
  end subroutine

  ! Keeps the image busy, with no call of the runtime, until another has changed the flag.
  subroutine compute_until_set(flag)
    integer, volatile :: flag
    integer(int64) :: began, time, rate
    call system_clock(began, rate)
    do while (flag == 0)
      call system_clock(time)
      call check(time - began < 30*rate, 'an image that computes is not served')
    end do
  end subroutine
end module
