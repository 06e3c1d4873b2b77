name: global
