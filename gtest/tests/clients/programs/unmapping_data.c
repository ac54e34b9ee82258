/* A library whose memory goes away when it is closed. */
char data[1 << 20];
