AC_INIT([app], [1])
AC_PROG_CC([oshcc])
AC_CHECK_HEADER([shmem.h], [], [AC_MSG_ERROR([no shmem.h])])
AC_CHECK_FUNC([shmem_team_split_2d], [], [AC_MSG_ERROR([no OpenSHMEM 1.5])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
