! With no argument, runs every case that ends well and prints "passed". The first argument chooses another ending.
program main
  use checks
  use collectives
  use components
  use control
  use endings
  use transfers
  implicit none
  character(200) :: choice, argument
  integer :: number, label[*]
  call find_neighbours()
  call get_command_argument(1, choice)
  call get_command_argument(2, argument)
  select case (choice)
  case ('')
    call scalars()
    call sections()
    call long_arrays()
    call vectors()
    call conversions()
    call copies()
    call records()
    call allocation()
    call allocatable_components()
    if (images > 1) call components_that_move()
    call whole_records()
    call components_that_change_place()
    call pointer_components()
    call served_while_computing()
    call pairs()
    call events()
    call locks()
    call atomics()
    call teams(label)
    call teams_in_other_variables()
    call put_onto_its_source()
    call seeds()
    call built_in_operations()
    call broadcasts()
    call own_operations()
  case ('freed')
    call components_are_freed()
  case ('held')
    call neighbours_need_no_help()
  case ('survive')
    read (argument, *) number
    call survive(number)
  case ('misuse')
    call misuse(trim(argument))
  case default
    call end_with(trim(choice), trim(argument))
  end select
  sync all
  if (me == 1) print '(a)', 'passed'
end program
