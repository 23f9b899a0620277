# The unit tests, which run on this computer. test_envs.toml has the command that builds the firmware.
cmake_minimum_required(VERSION 3.21)
project(thermometer C)
enable_testing()

add_executable(test_protocol unit/test_protocol.c src/protocol.c)
target_include_directories(test_protocol PRIVATE src)
foreach(name crc temperature bad_input)
  add_test(NAME ${name} COMMAND test_protocol ${name})
endforeach()
