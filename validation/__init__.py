"""Problems with known answers, and the report that holds the library to them."""
