# Everything needed to build, test and lint Ingot. `./dev` installs it into .env/ on first use.
channels:
  - conda-forge
dependencies:
  # Toolchain. The old sysroot keeps the binaries usable on any distribution with glibc 2.28 or later.
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - patchelf=0.19
  - pkg-config=0.29
  - wheel=0.48
  # Libraries
  - libonnx=1.22
  - libprotobuf=7.35
  - onednn 3.13.* threadpool*
  - libhwy=1.4
  - flatbuffers=25.12
  - xxhash=0.8
  - libsodium=1.0
  - fmt=12.2
  - nlohmann_json=3.12
  - libboost-headers=1.91  # Asio, Beast and JSON, for ingot-serve
  - libgrpc=1.83
  - openssl=3.6
  - zlib=1.3
  - nanobind=2.12
  - onnxruntime-cpp 1.24.* *cpu*  # Only its headers, for the execution provider
  # NVIDIA's headers, and the libraries that the CUDA back end opens at run time
  - cuda-version=13.0
  - cuda-crt-dev_linux-64=13.0
  - cuda-cudart-dev=13.0
  - cuda-driver-dev=13.0
  - cuda-nvrtc-dev=13.0
  - cuda-nvtx-dev=13.0
  - libcublas-dev=13.1
  - libcudnn-dev=9.20
  # Tests and lint
  - gtest=1.18
  - clang-tools=22.1
  - clang-22=22.1  # For the headers that clang-tidy needs
  - python=3.11
  - onnx=1.22
  - onnxruntime 1.26.* *cpu*
  - sympy=1.14  # For ONNX Runtime's quantiser
  - numpy=2.4
  - pillow=12.3
  - pytest=9.1
  - ruff=0.16
  - mypy=2.3
  - huggingface_hub=1.32
