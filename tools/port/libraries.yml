# What conda-forge has for both ports. fetch_sources gets the rest.
channels:
  - conda-forge
dependencies:
  - libstdcxx=15.2
  - libsodium=1.0
