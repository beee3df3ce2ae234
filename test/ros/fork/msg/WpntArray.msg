std_msgs/Header header
Wpnt[] wpnts
