cmake_minimum_required(VERSION 3.16)
project(f110_msgs)
set(DEFINITIONS ${CMAKE_CURRENT_SOURCE_DIR} CACHE PATH "The folder that holds msg/")
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
rosidl_generate_interfaces(${PROJECT_NAME}
  "${DEFINITIONS}:msg/Wpnt.msg" "${DEFINITIONS}:msg/WpntArray.msg" DEPENDENCIES std_msgs)
ament_package()
