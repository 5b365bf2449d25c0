"""One small feed of each format, and the words that mean something in them."""

SEEDS = [
    b"; head\r\n10.1.0.0/16 ; a\r\n10.0.0.1 - 10.0.0.9 # b\r\n::ffff:10.2.0.0/112\r\n",
    b"\xef\xbb\xbfip\n10.0.0.0/255.255.0.0\nfd00::1-fd00::1:0\n",
    b'{"cidr":"10.1.0.0/16","n":1}\n{"cidr":"fd00::/64"}\n{"type":"metadata"}\n',
    b'Title\nwhy,ip,mask\n"a,\n""b""",10.0.0.1,24\n,,\nc,fd00::1,\n',
    b"# start\tend\n10.0.0.0\t10.0.0.255\n",
    b"10.0.0.0\t10.0.0.255\t24\tx\n",
    b"net,length\n10.0.0.0,24 # x\n",
    b"a;b\nx;10.0.0.1\n;10.0.0.2\n",
    b'create a hash:ip netmask 24 timeout 9\nadd a 10.0.0.0 timeout 5 comment "x y"\n',
    b"create b hash:net,port\nadd b 10.0.0.0/8,tcp:80 nomatch\n",
    "10.0.0.1 # \U0001f600\n".encode("utf-16"),
]

WORDS = [
    *("add ", "create ", "flush ", " timeout ", " netmask ", " bitmask ", " nomatch", "hash:net"),
    *('"cidr":', '"metadata"', "ip", "start", "end", "netmask", "\r\n", "\u00a0", "\ufeff"),
    *("10.0.0.1", "255.255.255.255", "::", "::ffff:", "/0", "/96", "/128"),
]
