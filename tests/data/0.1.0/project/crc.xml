<testsuite><testcase name='empty'/><testcase name='long'><failure message='expected 7, got 9'>crc.c:12</failure></testcase></testsuite>
