! An allocatable array and a reduction.
program offload
  use omp_lib
  implicit none
  real(8), allocatable :: squares(:)
  real(8) :: total
  logical :: on_host
  integer :: i, wrong
  allocate(squares(500))
  total = 0
  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  !$omp end target
  !$omp target teams distribute parallel do num_teams(2) reduction(+: total) map(tofrom: total, squares)
  do i = 1, size(squares)
    squares(i) = real(i, 8)**2
    total = total + squares(i)
  end do
  wrong = count(squares /= [(real(i, 8)**2, i = 1, 500)]) + merge(0, 1, total == 41791750d0)
  print '(a, ", ", i0, " wrong")', trim(merge("on the host  ", "on the device", on_host)), wrong
end program
