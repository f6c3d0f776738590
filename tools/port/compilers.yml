# The cross compilers of `./dev port`, and the emulator for Arm. Wine comes from Debian.
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=14.3
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64=10.2
  - gxx_impl_win-64=14.3
