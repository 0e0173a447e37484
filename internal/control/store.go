package control

// StoreBackup replies with the bytes of a backup, a piece at a time.
const StoreBackup = Call[struct{}, []byte]("store backup")
