! The last PE calls shmem_global_exit(7). Every PE has a line in the buffer of its file "unit.PE", and PE 0 is writing more.
program units
  use iso_c_binding
  implicit none
  interface
    subroutine shmem_init() bind(c)
    end subroutine
    subroutine shmem_barrier_all() bind(c)
    end subroutine
    integer(c_int) function shmem_my_pe() bind(c)
      import
    end function
    integer(c_int) function shmem_n_pes() bind(c)
      import
    end function
    subroutine shmem_global_exit(status) bind(c)
      import
      integer(c_int), value :: status
    end subroutine
  end interface
  integer :: me, line
  character(16) :: name

  call shmem_init()
  me = shmem_my_pe()
  write (name, '(a,i0)') 'unit.', me
  open (10, file=name, status='replace')
  write (10, '(a)') 'begun'
  write (*, '(a,i0,a)', advance='no') '[PE ', me, ']'
  call shmem_barrier_all()
  if (me == shmem_n_pes() - 1) call shmem_global_exit(7)
  if (me == 0) then
    do line = 0, huge(line) - 1
      write (10, '(i0)') line
    end do
  end if
  call shmem_barrier_all()
end program
