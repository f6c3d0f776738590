# find_package(Ingot) gives Ingot::ingot, and Ingot::nvinfer for programs that were written for TensorRT.
get_filename_component(ingot_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

foreach(ingot_name ingot nvinfer)
  if(NOT TARGET Ingot::${ingot_name})
    add_library(Ingot::${ingot_name} SHARED IMPORTED)
    set_target_properties(Ingot::${ingot_name} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${ingot_root}/include")
    if(WIN32)
      set_target_properties(Ingot::${ingot_name} PROPERTIES
        IMPORTED_LOCATION "${ingot_root}/bin/${ingot_name}.dll"
        IMPORTED_IMPLIB "${ingot_root}/lib/${CMAKE_IMPORT_LIBRARY_PREFIX}${ingot_name}${CMAKE_IMPORT_LIBRARY_SUFFIX}")
    else()
      set_target_properties(Ingot::${ingot_name} PROPERTIES IMPORTED_LOCATION "${ingot_root}/lib/lib${ingot_name}.so")
    endif()
  endif()
endforeach()
set_target_properties(Ingot::ingot PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_20)

unset(ingot_root)
