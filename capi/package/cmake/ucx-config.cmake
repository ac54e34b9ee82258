# Defines ucx::ucp, ucx::uct, ucx::ucs and ucx::ucm for the tree that holds this file.
get_filename_component(_ucx_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(UCX_INCLUDE_DIRS "${_ucx_root}/include")
# UCX's package gives the folder here, and not a list of libraries.
set(UCX_LIBRARIES "${_ucx_root}/lib")

foreach(_ucx_library IN ITEMS ucp uct ucs ucm)
  if(NOT TARGET ucx::${_ucx_library})
    add_library(ucx::${_ucx_library} SHARED IMPORTED)
    set_target_properties(ucx::${_ucx_library} PROPERTIES
      IMPORTED_LOCATION "${_ucx_root}/lib/lib${_ucx_library}.so"
      IMPORTED_SONAME "lib${_ucx_library}.so.0"
      INTERFACE_INCLUDE_DIRECTORIES "${UCX_INCLUDE_DIRS}")
  endif()
endforeach()
unset(_ucx_library)
unset(_ucx_root)
