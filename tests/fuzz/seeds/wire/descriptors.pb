
l
fetcdserverpb"*
M	
k (
m (2.etcdserverpb.M2-
KV'
Put.etcdserverpb.M.etcdserverpb.M