"""The volumes of medicine, cryo-EM and astronomy: a header that a library reads and makes, and then bare values."""
