# A small build of PyTorch for the CPU, which `./dev test` runs the tests of torch.compile with. It needs another oneDNN
# than Ingot does, so it has an environment of its own.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch 2.13.* cpu_generic*
  - onnx=1.22
  - pytest=9.1
  - pip
