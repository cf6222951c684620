#include "core/cm/request.h"

struct conn *cr_take_conn(struct cr *cr)
{
	struct conn *conn = cr->conn;
	if (conn)
		conn->cr = NULL;
	cr->conn = NULL;
	status_remove(cr->record);
	cr->record = NULL;
	return conn;
}

void cr_withdraw(struct cr *cr, enum cause cause)
{
	struct conn *conn = cr_take_conn(cr);
	if (conn)
		conn->transport->ops->release(conn, cause);
}
