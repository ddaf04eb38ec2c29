program arrays
  implicit none
  type point
    integer :: id
    real :: xy(2)
  end type
  integer :: i, j, low(-1:1)
  real(8) :: a(3, 2)
  integer, allocatable :: held(:, :)
  logical :: is_late
  type(point) :: p
  allocate(held(2:3, 2))
  a = 0; held = 7; low = [10, 20, 30]
  !$omp target map(tofrom: a, held) map(to: low) private(p, is_late)
  do j = 1, 2
    do i = 1, 3
      is_late = i > 1
      p%id = i; p%xy = [1.5, 2.5]
      held(2, j) = i
      a(i, j) = low(i - 2) + j
    end do
  end do
  call sized(a, 3, 2)
  !$omp end target
  print '(a, f4.1)', 'first ', a(1, 1)
contains
  subroutine sized(x, m, n)
    !$omp declare target
    integer :: m, n
    real(8) :: x(m, n)
    call shaped(x(1:3:2, :))
  end subroutine
  subroutine shaped(y)
    !$omp declare target
    real(8) :: y(:, :)
    y(1, 1) = y(2, 2) + 1
  end subroutine
end program
