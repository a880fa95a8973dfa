@0xd3a1c5b7e9f20468;

interface Echo {
  echo @0 (number :UInt32) -> (number :UInt32);
}
